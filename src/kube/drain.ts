import { setTimeout as sleep } from "node:timers/promises";
import { durationMs } from "../base/duration.ts";
import { BootkeelError } from "../base/errors.ts";
import type { Task } from "../base/events.ts";
import type { JsonObject } from "../base/json.ts";
import type { KubeClient } from "./client.ts";
import { hasStatus } from "./error.ts";
import { objectPath, withQuery } from "./paths.ts";
import { conditionOf, type Node, type Pod } from "./types.ts";

const OUR_CORDON = "bootkeel/cordoned";
export const UNSCHEDULABLE_TAINT = "node.kubernetes.io/unschedulable";
const POLL_MS = 250;

/** The cluster file's `rollout.drainTimeout` and `rollout.patience`. */
export interface DrainLimits {
  readonly timeoutMs: number;
  readonly patienceMs: number;
}

export function drainLimits({ drainTimeout, patience }: { drainTimeout: string; patience: string }): DrainLimits {
  return { timeoutMs: durationMs(drainTimeout), patienceMs: durationMs(patience) };
}

/** Cordons a node and evicts its pods within their disruption budgets. A Node that does not exist has none. */
export async function drainNode(
  client: KubeClient,
  name: string,
  { timeoutMs, patienceMs }: DrainLimits,
  task: Task,
): Promise<void> {
  await cordonNode(client, name);
  await awaitControllerManager(client, name, patienceMs, task);

  const deadline = performance.now() + timeoutMs;
  let reported = 0;
  for (;;) {
    const node = await client.get<Node>(nodePath(name));
    if (!node) return;
    // Only its kubelet can confirm that a pod has stopped, and a silent node's never will.
    const silent = conditionOf(node, "Ready")?.status === "Unknown";
    const all = await client.list<Pod>(withQuery("/api/v1/pods", { fieldSelector: `spec.nodeName=${name}` }));
    const pods = all.filter((pod) => !belongsToNode(pod) && !(silent && pod.metadata.deletionTimestamp));
    if (pods.length === 0) return;

    const states = await Promise.all(pods.map(async (pod) => `${podName(pod)}: ${await evict(client, pod)}`));
    if (performance.now() >= deadline) {
      throw new BootkeelError("drain.timed-out", `${pods.length} of its pods did not leave in ${timeoutMs / 1000} s`, {
        where: name,
        evidence: states,
        fix: `Give them more replicas or room on another node, or relax their disruption budget, then run the command again. ${name} stays cordoned.`,
      });
    }
    if (pods.length !== reported) {
      task.emit({ type: "progress", id: `drain:${name}`, detail: `waiting for ${pods.map(podName).join(", ")}` });
      reported = pods.length;
    }
    await sleep(POLL_MS, undefined, { signal: task.signal });
  }
}

/**
 * After its leader has restarted, no controller manager works for 15 s or more, and Services would go on sending
 * traffic to evicted pods. One that works taints a cordoned Node at once.
 */
async function awaitControllerManager(client: KubeClient, name: string, patienceMs: number, task: Task): Promise<void> {
  const deadline = performance.now() + patienceMs;
  for (let looks = 0; ; looks++) {
    const node = await client.get<Node>(nodePath(name));
    if (!node || node.spec?.taints?.some(({ key }) => key === UNSCHEDULABLE_TAINT)) return;
    if (performance.now() >= deadline) {
      throw new BootkeelError(
        "drain.no-controller-manager",
        `no controller manager saw its cordon in ${patienceMs / 1000} s`,
        {
          where: name,
          fix: `No pod was evicted, and ${name} stays cordoned. See \`bootkeel status\`, then run the command again. If it is only slow, raise rollout.patience.`,
        },
      );
    }
    if (looks === 1) {
      task.emit({ type: "progress", id: `drain:${name}`, detail: "waiting for a controller manager to take the lead" });
    }
    await sleep(POLL_MS, undefined, { signal: task.signal });
  }
}

export function cordonNode(client: KubeClient, name: string): Promise<void> {
  return patchNode(client, name, (node) => (node.spec?.unschedulable ? undefined : cordon(true)));
}

/** Lifts a cordon that `drainNode` made. Anyone else's stays. */
export function uncordonNode(client: KubeClient, name: string): Promise<void> {
  return patchNode(client, name, (node) => (isCordonedByUs(node) ? cordon(null) : undefined));
}

export function isCordonedByUs(node: Node): boolean {
  return node.metadata.annotations?.[OUR_CORDON] !== undefined;
}

function cordon(on: true | null): { metadata: JsonObject; spec: JsonObject } {
  return { metadata: { annotations: { [OUR_CORDON]: on && "true" } }, spec: { unschedulable: on } };
}

async function patchNode(
  client: KubeClient,
  name: string,
  patchFor: (node: Node) => ReturnType<typeof cordon> | undefined,
): Promise<void> {
  for (;;) {
    const node = await client.get<Node>(nodePath(name));
    const patch = node && patchFor(node);
    if (!node || !patch) return;
    try {
      const metadata = { ...patch.metadata, resourceVersion: node.metadata.resourceVersion };
      await client.mergePatch(nodePath(name), { ...patch, metadata });
      return;
    } catch (error) {
      if (!hasStatus(error, 409)) throw error;
    }
  }
}

/** Asks once, and says where the pod stands. */
async function evict(client: KubeClient, pod: Pod): Promise<string> {
  const { name, namespace, uid, deletionTimestamp } = pod.metadata;
  if (deletionTimestamp) return "evicted, but still stopping";
  try {
    await client.request("POST", `${objectPath({ apiVersion: "v1", kind: "Pod", metadata: pod.metadata })}/eviction`, {
      // The uid keeps a StatefulSet's replacement, which has the same name, from being evicted in its place.
      body: {
        apiVersion: "policy/v1",
        kind: "Eviction",
        metadata: { name, namespace },
        deleteOptions: { preconditions: { uid } },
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

function belongsToNode({ metadata }: Pod): boolean {
  return (
    metadata.annotations?.["kubernetes.io/config.mirror"] !== undefined ||
    (metadata.ownerReferences ?? []).some((owner) => owner.controller && owner.kind === "DaemonSet")
  );
}

function nodePath(name: string): string {
  return objectPath({ apiVersion: "v1", kind: "Node", metadata: { name } });
}

function podName({ metadata }: Pod): string {
  return `${metadata.namespace}/${metadata.name}`;
}
