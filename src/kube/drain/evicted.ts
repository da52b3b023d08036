import pLimit from "p-limit";
import { BootkeelError } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { isJsonObject, jsonObjectIn } from "../../base/json.ts";
import { poll, unlessEmpty, whenFewer } from "../../base/poll.ts";
import type { KubeClient } from "../client.ts";
import { collectionPath, objectPath } from "../paths.ts";
import type { Owner } from "../types.ts";
import { conditionOf, isReady, type Node, type Pod } from "../types.ts";
import { nodePath, patchNode } from "./cordon.ts";
import type { DrainLimits } from "./limits.ts";
import { hasFinished, isLeaving, LISTS_AT_ONCE, ownerOf, podName } from "./pods.ts";

/** On a Node, from its drain until the evicted pods run again. It is kept there so that it outlives a killed run. */
export const EVICTED = "bootkeel/evicted";
const POLL_MS = 500;
const WITH_REPLICAS = ["apps/v1 ReplicaSet", "apps/v1 StatefulSet", "v1 ReplicationController"];

/** The owner of an evicted pod, and how many of its pods were Ready before the drain. */
interface Workload extends Owner {
  readonly namespace: string;
  readonly ready: number;
}

/** Notes what `awaitEvicted` is to wait for. A pod that was not Ready, or is a Job's, is not waited for. */
export async function noteEvicted(client: KubeClient, node: string, pods: readonly Pod[]): Promise<void> {
  const owners = pods.filter(isRunning).flatMap((pod) => {
    const owner = ownerOf(pod);
    return owner && owner.kind !== "Job" ? [{ ...owner, namespace: pod.metadata.namespace ?? "" }] : [];
  });
  if (owners.length === 0) return;
  const all = await podsIn(client, owners);
  const now = owners.map(({ apiVersion, kind, namespace, name, uid }) => {
    const ready = all.filter((pod) => ownerOf(pod)?.uid === uid && isRunning(pod)).length;
    return { apiVersion, kind, namespace, name, uid, ready };
  });
  await patchNode(client, node, (live) => {
    // A drain that was cut short has already lowered the counts, so the highest is kept.
    const rising = [...workloadsOn(live), ...now].sort((a, b) => a.ready - b.ready);
    const workloads = [...new Map(rising.map((each) => [each.uid, each])).values()];
    return { annotations: { [EVICTED]: JSON.stringify({ version: 1, workloads }) } };
  });
}

/** Returns once each workload that the Node's drain evicted has as many Ready pods as it had before. */
export async function awaitEvicted(client: KubeClient, name: string, limits: DrainLimits, task: Task): Promise<void> {
  const patienceMs = Math.max(limits.timeoutMs, limits.patienceMs);
  const message = `the pods that were evicted from it do not run again after ${patienceMs / 1000} s`;
  const look = async (): Promise<readonly Reason[] | undefined> => {
    const node = await client.get<Node>(nodePath(name));
    return node && unlessEmpty(await settleEvicted(client, node, task));
  };
  const isFewer = whenFewer((lacking: readonly Reason[]) => lacking.reduce((sum, each) => sum + each.missing, 0));
  await poll(look, {
    everyMs: POLL_MS,
    signal: task.signal,
    patienceMs,
    isProgress(lacking) {
      if (!isFewer(lacking)) return false;
      task.emit({ type: "progress", id: `evicted:${name}`, detail: lacking[0]?.line ?? "" });
      return true;
    },
    giveUp: (lacking) =>
      new BootkeelError("drain.pods-not-back", message, {
        where: name,
        evidence: lacking.map(({ line }) => line),
        fix: `No other machine is drained until they do. Mend them, or stop waiting for them with \`kubectl annotate node ${name} ${EVICTED}-\`. Then run the command again.`,
      }),
  });
}

export interface Reason {
  readonly missing: number;
  readonly line: string;
}

/** Looks once. Gives what the Node's drain has left lacking, and drops the Node's note if that is nothing. */
export async function settleEvicted(client: KubeClient, node: Node, task: Task): Promise<Reason[]> {
  const note = node.metadata.annotations?.[EVICTED];
  if (note === undefined) return [];
  const workloads = workloadsOn(node);
  const all = await podsIn(client, workloads);
  // While the Node is out, no wait would help a pod that fits nowhere else.
  const isOut = node.spec?.unschedulable || !isReady(node);
  const stranded: Pod[] = [];
  const lacks = await pLimit(LISTS_AT_ONCE).map(workloads, async (workload): Promise<Reason[]> => {
    const own = all.filter((pod) => ownerOf(pod)?.uid === workload.uid && !isLeaving(pod) && !hasFinished(pod));
    const ready = own.filter(isReady).length;
    if (ready >= workload.ready) return [];
    const wanted = Math.min(workload.ready, (await replicasOf(client, workload)) ?? own.length);
    if (ready >= wanted) return [];
    if (isOut && own.some(isUnschedulable)) {
      stranded.push(...own.filter(isUnschedulable));
      return [];
    }
    const { kind, namespace, name } = workload;
    const unready = own.find((pod) => !isReady(pod));
    const why = unready
      ? describe(unready)
      : `no new pod has been made: see \`kubectl -n ${namespace} describe ${kind} ${name}\``;
    return [
      { missing: wanted - ready, line: `${kind} ${namespace}/${name} has ${ready} of ${wanted} pods Ready; ${why}` },
    ];
  });
  if (lacks.flat().length > 0) return lacks.flat();
  const { name } = node.metadata;
  if (stranded.length > 0) {
    const message = `These pods have nowhere to run without ${name}: ${stranded.map(podName).join(", ")}.`;
    task.emit({ type: "warning", message });
  }
  await patchNode(client, name, ({ metadata }) =>
    metadata.annotations?.[EVICTED] === note ? { annotations: { [EVICTED]: null } } : undefined,
  );
  return [];
}

/** A workload may have been scaled down or deleted since. Undefined for a kind whose fields are not known. */
async function replicasOf(client: KubeClient, workload: Workload): Promise<number | undefined> {
  const { apiVersion, kind, namespace, name, uid } = workload;
  if (!WITH_REPLICAS.includes(`${apiVersion} ${kind}`)) return undefined;
  type Scaled = { readonly metadata: Pod["metadata"]; readonly spec: { readonly replicas: number } };
  const live = await client.get<Scaled>(objectPath({ apiVersion, kind, metadata: { namespace, name } }));
  return live && live.metadata.uid === uid && !live.metadata.deletionTimestamp ? live.spec.replicas : 0;
}

/** A kubelet can write its Node's annotations, so whatever does not fit is passed over. */
function workloadsOn({ metadata }: Node): Workload[] {
  const { version, workloads } = jsonObjectIn(metadata.annotations?.[EVICTED] ?? "") ?? {};
  const fits = (each: unknown): each is Workload =>
    isJsonObject(each) &&
    typeof each.ready === "number" &&
    ["apiVersion", "kind", "namespace", "name", "uid"].every((key) => typeof each[key] === "string");
  return version === 1 && Array.isArray(workloads) ? (workloads as unknown[]).filter(fits) : [];
}

async function podsIn(client: KubeClient, places: readonly { readonly namespace: string }[]): Promise<Pod[]> {
  const namespaces = new Set(places.map(({ namespace }) => namespace));
  const list = (namespace: string): Promise<Pod[]> => client.list<Pod>(collectionPath("v1", "Pod", namespace));
  return (await pLimit(LISTS_AT_ONCE).map(namespaces, list)).flat();
}

function isRunning(pod: Pod): boolean {
  return isReady(pod) && !isLeaving(pod);
}

function isUnschedulable(pod: Pod): boolean {
  return conditionOf(pod, "PodScheduled")?.reason === "Unschedulable";
}

function describe(pod: Pod): string {
  const waiting = pod.status?.containerStatuses?.find(({ state }) => state?.waiting)?.state?.waiting;
  const { reason, message } = waiting ?? pod.status?.conditions?.find(({ status }) => status !== "True") ?? {};
  return [pod.metadata.name, reason ?? pod.status?.phase, message].filter(Boolean).join(": ");
}
