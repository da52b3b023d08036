import type { JsonObject } from "../../base/json.ts";
import type { KubeClient } from "../client.ts";
import { unlessRefused } from "../error.ts";
import { objectPath } from "../paths.ts";
import type { Node } from "../types.ts";

/** On a Node that Bootkeel has cordoned. It holds the reason. */
export const OUR_CORDON = "bootkeel/cordoned";
export type CordonReason = "drain" | "missed-upgrade" | "os-reboot";
/** A controller manager gives this to a cordoned Node. */
export const UNSCHEDULABLE_TAINT = "node.kubernetes.io/unschedulable";

/** On a Node. The first two hold a boot id, so neither outlasts the reboot that it is about. */
export const REBOOT_ANNOTATIONS = {
  wanted: "bootkeel/reboot-wanted",
  granted: "bootkeel/reboot-granted",
  /** It asks only if nothing would be down meanwhile, unless a person has said `anyway`. */
  ifSpared: "bootkeel/reboot-if-spared",
  anyway: "bootkeel/reboot-anyway",
  /** Why it waits. */
  blocked: "bootkeel/reboot-blocked",
  retryAfter: "bootkeel/reboot-retry-after",
} as const;

/** Someone else's cordon stays theirs, and only the upgrade itself ends that of a Node which has missed one. */
export function cordonNode(client: KubeClient, name: string, reason: CordonReason = "drain"): Promise<void> {
  return patchNode(client, name, (node) => {
    const ours = node.metadata.annotations?.[OUR_CORDON];
    const isDone = node.spec?.unschedulable && [undefined, reason, "missed-upgrade"].includes(ours);
    return isDone ? undefined : { annotations: { [OUR_CORDON]: reason }, spec: { unschedulable: true } };
  });
}

/** Lifts a cordon that `isCordonedByUs`, or else one that was made for `reason`. */
export function uncordonNode(client: KubeClient, name: string, reason?: CordonReason): Promise<void> {
  return patchNode(client, name, (node) =>
    (reason ? isCordonedFor(node, reason) : isCordonedByUs(node)) ? UNCORDON : undefined,
  );
}

/** Whether `apply` is to lift its cordon. That of a Node which waits for its OS reboot is the controllers' to lift. */
export function isCordonedByUs(node: Node): boolean {
  const awaitsReboot = mayReboot(node) || (isCordonedFor(node, "os-reboot") && wantsReboot(node));
  return node.metadata.annotations?.[OUR_CORDON] !== undefined && !awaitsReboot;
}

export function isCordonedFor(node: Node, reason: CordonReason): boolean {
  return node.metadata.annotations?.[OUR_CORDON] === reason;
}

/** It has an OS update, and has asked to reboot. */
export function wantsReboot(node: Node): boolean {
  return isOfThisBoot(node, REBOOT_ANNOTATIONS.wanted);
}

/** It has been told that it may reboot, and so can go down at any moment. */
export function mayReboot(node: Node): boolean {
  return isOfThisBoot(node, REBOOT_ANNOTATIONS.granted);
}

function isOfThisBoot({ metadata, status }: Node, annotation: string): boolean {
  const boot = metadata.annotations?.[annotation];
  return boot !== undefined && boot === status?.nodeInfo?.bootID;
}

export interface NodeChange {
  readonly annotations: Readonly<Record<string, string | null>>;
  readonly spec?: JsonObject;
}

export const UNCORDON: NodeChange = { annotations: { [OUR_CORDON]: null }, spec: { unschedulable: null } };

/** Asks `changeFor` again if the Node changes meanwhile. A Node that does not exist needs no change. */
export async function patchNode(
  client: KubeClient,
  name: string,
  changeFor: (node: Node) => NodeChange | undefined,
): Promise<void> {
  for (;;) {
    const node = await client.get<Node>(nodePath(name));
    const change = node && changeFor(node);
    if (!node || !change || (await patchIfUnchanged(client, node, change))) return;
  }
}

/** False if the Node is no longer as it was read. */
export function patchIfUnchanged(
  client: KubeClient,
  { metadata: { name, resourceVersion } }: Node,
  { annotations, spec }: NodeChange,
): Promise<boolean> {
  return unlessRefused(
    [404, 409],
    client.mergePatch(nodePath(name), { metadata: { annotations, resourceVersion }, spec }),
  );
}

export function nodePath(name: string): string {
  return objectPath({ apiVersion: "v1", kind: "Node", metadata: { name } });
}

/** The nodes whose OS update the controllers hold back, a sentence each. */
export function waitingReboots(nodes: readonly Node[]): string[] {
  return nodes.filter(wantsReboot).flatMap(({ metadata: { name, annotations = {} } }) => {
    const reason = annotations[REBOOT_ANNOTATIONS.blocked];
    return reason === undefined ? [] : [`${name}: its reboot for an OS update waits: ${reason}.`];
  });
}
