import { BootkeelError } from "../base/errors.ts";
import type { Task } from "../base/events.ts";
import { poll } from "../base/poll.ts";
import type { KubeClient } from "./client.ts";
import {
  type CordonReason,
  cordonNode,
  nodePath,
  OUR_CORDON,
  UNSCHEDULABLE_TAINT,
  uncordonNode,
} from "./drain/cordon.ts";
import { awaitEvicted, EVICTED, noteEvicted } from "./drain/evicted.ts";
import type { DrainLimits } from "./drain/limits.ts";
import { isLeaving, podName, podsToEvict, refuseUnmanagedPods, unmanagedRefusal } from "./drain/pods.ts";
import { hasStatus, KubeError } from "./error.ts";
import { objectPath } from "./paths.ts";
import { conditionOf, type Node, type Pod } from "./types.ts";

export { cordonNode, isCordonedByUs, UNSCHEDULABLE_TAINT, uncordonNode } from "./drain/cordon.ts";
export { type DrainLimits, drainLimits } from "./drain/limits.ts";

const POLL_MS = 250;

/**
 * Cordons a node and evicts its pods within their disruption budgets. A Node that does not exist has none.
 * A drain that gives up lifts its cordon, so that what it has evicted can come back.
 */
export async function drainNode(
  client: KubeClient,
  name: string,
  limits: DrainLimits,
  task: Task,
  reason: CordonReason = "drain",
): Promise<void> {
  try {
    await refuseUnmanagedPods(client, [name]);
    await awaitEarlierDrains(client, name, limits, task);
    await cordonNode(client, name, reason);
    await awaitControllerManager(client, name, limits.patienceMs, task);
    await evictPods(client, name, limits.timeoutMs, task);
  } catch (error) {
    // After a failure of the API the caller tries again, and after an interrupt nothing more is asked of it.
    if (error instanceof BootkeelError && !(error instanceof KubeError)) await uncordonNode(client, name, reason);
    throw error;
  }
}

/** Those of a run that ended before their pods were back. A Node that Bootkeel still holds is of this batch. */
async function awaitEarlierDrains(client: KubeClient, own: string, limits: DrainLimits, task: Task): Promise<void> {
  for (const { metadata } of await client.list<Node>("/api/v1/nodes")) {
    const { name, annotations = {} } = metadata;
    if (name !== own && annotations[EVICTED] && !annotations[OUR_CORDON])
      await awaitEvicted(client, name, limits, task);
  }
}

async function evictPods(client: KubeClient, name: string, timeoutMs: number, task: Task): Promise<void> {
  let guarded: ReadonlySet<string | undefined> | undefined;
  let reported = 0;
  const evictAll = async (): Promise<{ count: number; due: Pod[]; states: string[] } | undefined> => {
    const node = await client.get<Node>(nodePath(name));
    if (!node) return;
    // Only its kubelet can confirm that a pod has stopped, and a silent node's never will.
    const silent = conditionOf(node, "Ready")?.status === "Unknown";
    const pods = (await podsToEvict(client, [name])).filter((pod) => !(silent && isLeaving(pod)));
    if (pods.length === 0) return;
    // One may have come since the drain was planned.
    const refusal = unmanagedRefusal(pods);
    if (refusal) throw refusal;
    if (!guarded) {
      await noteEvicted(client, name, pods);
      guarded = await guardedAmong(client, pods);
    }

    // Pods that a budget holds go first, so that a drain which cannot finish has disturbed nothing.
    const held = pods.filter((pod) => guarded?.has(pod.metadata.uid) && !isLeaving(pod));
    const due = held.length > 0 ? held : pods;
    const states = await Promise.all(due.map(async (pod) => `${podName(pod)}: ${await evict(client, pod)}`));
    return { count: pods.length, due, states };
  };
  await poll(evictAll, {
    everyMs: POLL_MS,
    signal: task.signal,
    patienceMs: timeoutMs,
    onLack({ count, due }) {
      if (count !== reported)
        task.emit({ type: "progress", id: `drain:${name}`, detail: `waiting for ${due.map(podName).join(", ")}` });
      reported = count;
    },
    giveUp: ({ due, states }) =>
      new BootkeelError("drain.timed-out", `${due.length} of its pods did not leave in ${timeoutMs / 1000} s`, {
        where: name,
        evidence: states,
        fix: "Give them more replicas or room on another node, relax their disruption budget or raise rollout.drainTimeout. Then run the command again.",
      }),
  });
}

/** The uids of the pods whose eviction would be refused now. */
async function guardedAmong(client: KubeClient, pods: readonly Pod[]): Promise<Set<string | undefined>> {
  const states = await Promise.all(pods.map((pod) => evict(client, pod, true)));
  return new Set(pods.filter((_, index) => states[index] !== "evicted").map(({ metadata }) => metadata.uid));
}

/**
 * After its leader has restarted, no controller manager works for 15 s or more, and Services would go on sending
 * traffic to evicted pods. One that works taints a cordoned Node at once.
 */
function awaitControllerManager(client: KubeClient, name: string, patienceMs: number, task: Task): Promise<void> {
  let looks = 0;
  const untainted = async (): Promise<Node | undefined> => {
    const node = await client.get<Node>(nodePath(name));
    return node?.spec?.taints?.some(({ key }) => key === UNSCHEDULABLE_TAINT) ? undefined : node;
  };
  const detail = "waiting for a controller manager to take the lead";
  return poll(untainted, {
    everyMs: POLL_MS,
    signal: task.signal,
    patienceMs,
    onLack: () => ++looks === 2 && task.emit({ type: "progress", id: `drain:${name}`, detail }),
    giveUp: () =>
      new BootkeelError(
        "drain.no-controller-manager",
        `no controller manager saw its cordon in ${patienceMs / 1000} s`,
        {
          where: name,
          fix: "No pod was evicted. See `bootkeel status`, then run the command again. If it is only slow, raise rollout.patience.",
        },
      ),
  });
}

/** Asks once, and says where the pod stands. */
export async function evict(client: KubeClient, pod: Pod, dryRun = false): Promise<string> {
  const { name, namespace, uid } = pod.metadata;
  if (isLeaving(pod)) return "evicted, but still stopping";
  try {
    await client.request("POST", `${objectPath({ apiVersion: "v1", kind: "Pod", metadata: pod.metadata })}/eviction`, {
      // The uid keeps a StatefulSet's replacement, which has the same name, from being evicted in its place.
      body: {
        apiVersion: "policy/v1",
        kind: "Eviction",
        metadata: { name, namespace },
        deleteOptions: { preconditions: { uid }, ...(dryRun && { dryRun: ["All"] }) },
      },
    });
    return "evicted";
  } catch (error) {
    if (hasStatus(error, 404, 409)) return "gone";
    // 403 is also the answer while the pod's namespace is being deleted.
    if (hasStatus(error, 0, 403, 429, 500)) return error.evidence.join("; ") || error.message;
    throw error;
  }
}
