import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { hasCode, messageOf, onFailure } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import type { Machine } from "../../config/machine.ts";
import type { KubeObject } from "../../kube/objects.ts";
import type { ConfigMap, Node } from "../../kube/types.ts";
import { newest } from "../../release/upgrades.ts";
import type { ResolvedAddons } from "../../render/addons/resolved.ts";
import { observeAddons } from "../addons/observe.ts";
import { isAddonRecord } from "../addons/record.ts";
import { objectKey } from "../desired.ts";
import { withAlarms } from "../etcd/alarms.ts";
import { membersProblem } from "../inventory-format.ts";
import type { MachineFacts, ObservedApi, ObservedMachine, ObservedMember } from "../observed.ts";
import { INVENTORY_KEY } from "../planner/objects.ts";
import type { Connections } from "../run/connections.ts";
import { whyNotRolledOut } from "../workloads.ts";
import { gatherFacts } from "./facts.ts";
import { compareObjects, listOurObjects } from "./objects.ts";

/** How many machines are talked to at once. */
export const FAN_OUT = 32;
const SECOND_LOOKS = 10;

export function observeMachines(
  connections: Connections,
  machines: readonly Machine[],
  etcdDataDir: string,
  task: Task,
): Promise<Record<string, ObservedMachine>> {
  const gather = connections.transport.gatherFacts ?? gatherFacts;
  return observeWith(machines, (machine) => gather(connections.host(machine), etcdDataDir, task.signal));
}

export async function observeWith(
  machines: readonly Machine[],
  gather: (machine: Machine) => Promise<MachineFacts>,
): Promise<Record<string, ObservedMachine>> {
  const observe = (machine: Machine): Promise<[string, ObservedMachine]> =>
    gather(machine).then(
      (facts) => [machine.name, { reachable: true, facts }],
      onFailure((error) => [machine.name, { reachable: false, error }]),
    );
  return Object.fromEntries(await pLimit(FAN_OUT).map(machines, observe));
}

/** Asks the first of `machines` that has a quorum behind it. */
export async function observeMembers(
  connections: Connections,
  machines: readonly Machine[],
): Promise<ObservedMember[] | undefined> {
  for (const machine of machines) {
    try {
      const etcd = await connections.etcdAt(machine);
      if (!(await etcd.healthy())) continue;
      const members = (await etcd.members()).map(({ name, peerURLs, clientURLs, isLearner }) => ({
        name,
        peerURL: peerURLs[0] ?? "",
        learner: isLearner,
        started: clientURLs.length > 0,
      }));
      return await withAlarms(members, etcd, connections, machines);
    } catch (error) {
      rethrowIfPermanent(error);
    }
  }
  return undefined;
}

/** The controllers whose API servers are ready, with the version of each. */
export async function observeApiServers(
  connections: Connections,
  controllers: readonly Machine[],
  task: Task,
): Promise<Map<Machine, string>> {
  for (let look = 0; ; look++) {
    const serving = new Map<Machine, string>();
    const failures: string[] = [];
    const ask = async (controller: Machine): Promise<void> => {
      try {
        const client = await connections.apiAt(controller);
        const [version] = await Promise.all([client.get<{ gitVersion: string }>("/version"), client.text("/readyz")]);
        serving.set(controller, /\d+\.\d+\.\d+/.exec(version?.gitVersion ?? "")?.[0] ?? "");
      } catch (error) {
        rethrowIfPermanent(error);
        failures.push(messageOf(error));
      }
    };
    await Promise.all(controllers.map(ask));
    // A cluster that is taken to be down is repaired all at once, so a moment's hiccup must not count.
    const certain = failures.every((failure) => /expired/i.test(failure));
    if (serving.size > 0 || certain || look === SECOND_LOOKS) return serving;
    await sleep(500, undefined, { signal: task.signal });
  }
}

export function observeApi(
  connections: Connections,
  serving: ReadonlyMap<Machine, string>,
  desired: { readonly objects: readonly KubeObject[]; readonly absent: number; readonly addons?: ResolvedAddons },
  task: Task,
): Promise<ObservedApi> {
  const [first] = serving.keys();
  if (first) connections.prefer(first);
  return connections.withApi(async (client) => {
    const [live, nodes] = await Promise.all([
      listOurObjects(client, desired.objects),
      client.list<Node>("/api/v1/nodes"),
    ]);
    const wanted = new Set(desired.objects.map(objectKey));
    const cordoned = nodes.filter(({ spec }) => spec?.unschedulable).length;
    return {
      differing: await compareObjects(client, desired.objects, live),
      orphaned: live.filter((object) => !wanted.has(objectKey(object)) && !isAddonRecord(object)),
      addons: await observeAddons(client, desired.addons, live.filter(isAddonRecord)),
      inventoryProblem: membersProblem(
        live.find((object) => objectKey(object) === INVENTORY_KEY) as ConfigMap | undefined,
      ),
      nodes,
      settled: live.every(
        (object) => !whyNotRolledOut(object, desired.absent + (object.kind === "Deployment" ? cordoned : 0)),
      ),
      serving: [...serving.keys()].map((controller) => controller.name),
      version: newest([...serving.values()]),
    };
  }, task.signal);
}

/** A machine that forbids forwarding says nothing about whether the cluster is up. */
function rethrowIfPermanent(error: unknown): void {
  for (let cause = error; cause instanceof Error; cause = cause.cause) {
    if (hasCode(cause, "ssh.forwarding-forbidden")) throw cause;
  }
}
