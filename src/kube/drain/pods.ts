import pLimit from "p-limit";
import { BootkeelError } from "../../base/errors.ts";
import type { KubeClient } from "../client.ts";
import { withQuery } from "../paths.ts";
import type { Owner, Pod } from "../types.ts";

export const LISTS_AT_ONCE = 8;

/** The pods that a drain of these Nodes evicts: all but the Nodes' own, and those that have finished. */
export async function podsToEvict(client: KubeClient, nodes: readonly string[]): Promise<Pod[]> {
  const lists = await pLimit(LISTS_AT_ONCE).map(nodes, (name) =>
    client.list<Pod>(withQuery("/api/v1/pods", { fieldSelector: `spec.nodeName=${name}` })),
  );
  return lists.flat().filter((pod) => !belongsToNode(pod) && !hasFinished(pod));
}

function belongsToNode(pod: Pod): boolean {
  const isMirror = pod.metadata.annotations?.["kubernetes.io/config.mirror"] !== undefined;
  return isMirror || ownerOf(pod)?.kind === "DaemonSet";
}

export function hasFinished({ status }: Pod): boolean {
  return status?.phase === "Succeeded" || status?.phase === "Failed";
}

export function isLeaving({ metadata }: Pod): boolean {
  return metadata.deletionTimestamp !== undefined;
}

export function keepsEmptyDir(pod: Pod): boolean {
  return !isLeaving(pod) && (pod.spec.volumes ?? []).some(({ emptyDir }) => emptyDir);
}

/** What makes the pod again once it is evicted. */
export function ownerOf({ metadata }: Pod): Owner | undefined {
  return metadata.ownerReferences?.find(({ controller }) => controller);
}

export function podName({ metadata }: Pod): string {
  return `${metadata.namespace}/${metadata.name}`;
}

/** With the value `true`, it lets a drain evict a pod that has no controller. */
export const EVICTABLE = "bootkeel/evictable";

/** Refuses a drain of these Nodes that would end a pod for good, as `kubectl drain` does. */
export async function refuseUnmanagedPods(client: KubeClient, nodes: readonly string[]): Promise<void> {
  const refusal = unmanagedRefusal(await podsToEvict(client, nodes));
  if (refusal) throw refusal;
}

export function unmanagedRefusal(pods: readonly Pod[]): BootkeelError | undefined {
  const lost = pods.filter(
    (pod) => !ownerOf(pod) && !isLeaving(pod) && pod.metadata.annotations?.[EVICTABLE] !== "true",
  );
  const [first] = lost;
  if (!first) return undefined;
  const what = lost.length === 1 ? "a pod" : `${lost.length} pods`;
  const { name, namespace } = first.metadata;
  return new BootkeelError("drain.unmanaged-pods", `a drain would delete ${what} that nothing would make again`, {
    evidence: lost.map((pod) => `${podName(pod)} on ${pod.spec.nodeName}`),
    fix: `Delete each one, or let it go with \`kubectl -n ${namespace} annotate pod ${name} ${EVICTABLE}=true\`. Then run the command again.`,
  });
}
