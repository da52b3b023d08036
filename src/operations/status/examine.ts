import pLimit from "p-limit";
import type { Machine } from "../../config/machine.ts";
import { clusterFindings } from "../../engine/health/cluster.ts";
import type { Finding } from "../../engine/health/finding.ts";
import { isHeld } from "../../engine/lock/lock.ts";
import { FAN_OUT } from "../../engine/observe/index.ts";
import { factsOf } from "../../engine/observed.ts";
import { memberStatuses } from "../../etcd/members.ts";
import type { KubeClient } from "../../kube/client.ts";
import { conditionOf, isReady, type Node } from "../../kube/types.ts";
import { bootStages, poolInstances } from "../join/status.ts";
import type { ObservedMachines } from "../session/observe.ts";
import { observeRunning } from "../session/observe.ts";
import type { Session } from "../session/types.ts";
import { problemsOf, type Seen } from "./concerns.ts";
import { detailsOf, type MachineStatus } from "./machine.ts";

export interface Examination {
  readonly seen: Seen;
  /** The cluster is healthy if all of these are tolerated. */
  readonly findings: readonly Finding[];
  readonly observation: ObservedMachines;
  /** The machines that answer, and hold this cluster. */
  readonly ours: readonly Machine[];
}

/** The definition of health, for `status` and the end of `apply`. It only reads. `down` are not asked again. */
export async function examine(
  session: Session,
  all: readonly Machine[],
  down: readonly string[] = [],
): Promise<Examination> {
  const { loaded, state, connections, task } = session;
  const { cluster } = loaded;
  const present = all.filter(({ name }) => !down.includes(name));
  const observation = await observeRunning(session, present);
  const ours = present.filter(({ name }) => factsOf(observation, name)?.record?.cluster === state.name);
  const running = (component: string): Machine[] =>
    ours.filter(({ name }) => factsOf(observation, name)?.running[component]);
  const isLocked = ours.some(({ name }) => isHeld(factsOf(observation, name)?.lock));
  const situation = { cluster, connections, machines: ours, observed: observation, isLocked };

  const asked = askApiServers(session, running("kube-apiserver"));
  const [described, etcd, { api, versions }, stages, functional] = await Promise.all([
    pLimit(FAN_OUT).map(all, (machine) => describe(session, machine, observation)),
    memberStatuses(running("etcd").map((machine) => connections.etcdAt(machine))),
    asked,
    bootStages(session, all, observation),
    asked.then(({ api }) => (api ? clusterFindings({ ...api, ...situation, signal: task.signal }) : [])),
  ]);
  task.signal.throwIfAborted();
  const nodes = new Map(api?.nodes.map((node) => [node.metadata.name, nodeStatus(node)]));
  const machines = [...described, ...poolInstances(api?.nodes ?? [], all)].map((machine) => ({
    ...machine,
    node: nodes.get(machine.name),
    apiServerVersion: versions.get(machine.name),
    bootstrap: stages.get(machine.name),
  }));
  const seen = { machines, etcd, apiAnswers: api !== undefined };
  return { seen, findings: [...problemsOf(cluster, seen, new Date()), ...functional], observation, ours };
}

async function describe(session: Session, machine: Machine, observation: ObservedMachines): Promise<MachineStatus> {
  const { name, role, address } = machine;
  const found = observation.machines[name];
  const only = (problem: string): MachineStatus => ({ name, role, address, problem });
  if (!found) return only(observation.missing.includes(name) ? "it has not been made" : "it is not running");
  if (!found.reachable) return { ...only(found.error.message), fix: found.error.fix };
  const { record } = found.facts;
  if (!record && found.facts.kubeadm) return only("kubeadm runs it, until `bootkeel apply` takes it over");
  if (!record) return only("it has not been set up");
  if (record.cluster !== session.state.name) return only(`it belongs to the cluster ${record.cluster}`);
  return { name, role, address, ...(await detailsOf(session, machine, found.facts)) };
}

async function askApiServers(
  { connections }: Session,
  controllers: readonly Machine[],
): Promise<{ api?: { client: KubeClient; nodes: readonly Node[] }; versions: Map<string, string> }> {
  const versions = new Map<string, string>();
  const ask = async (controller: Machine): Promise<Machine> => {
    const client = await connections.apiAt(controller);
    versions.set(controller.name, (await client.request<{ gitVersion: string }>("GET", "/version")).gitVersion);
    await client.text("/readyz");
    // It stays ready for some seconds after etcd loses its quorum, and would then keep the list below waiting.
    await client.get("/api/v1/namespaces/kube-system?timeout=10s");
    return controller;
  };
  // Each one's failure is reported by its own probe.
  for (const answer of await Promise.allSettled(controllers.map(ask))) {
    if (answer.status === "rejected") continue;
    const client = await connections.apiAt(answer.value);
    const nodes = await client.list<Node>("/api/v1/nodes").catch(() => undefined);
    if (!nodes) continue;
    connections.prefer(answer.value);
    return { api: { client, nodes }, versions };
  }
  return { versions };
}

function nodeStatus(node: Node): MachineStatus["node"] {
  return {
    ready: isReady(node),
    cordoned: node.spec?.unschedulable ?? false,
    kubelet: node.status?.nodeInfo?.kubeletVersion,
    ...(!isReady(node) && {
      reason: conditionOf(node, "Ready")?.message?.replace(/\.$/, "") ?? "its kubelet has not reported",
    }),
  };
}
