import { quietTask } from "../../base/events.ts";
import { OUR_CORDON, patchNode, REBOOT_ANNOTATIONS, wantsReboot } from "../../kube/drain/cordon.ts";
import { settleEvicted } from "../../kube/drain/evicted.ts";
import { strandedPods } from "../../kube/drain/placement.ts";
import { ownerOf, podName, podsToEvict, unmanagedRefusal } from "../../kube/drain/pods.ts";
import { collectionPath } from "../../kube/paths.ts";
import { isReady, type Node, type Pod } from "../../kube/types.ts";
import { CONTROL_PLANE_PODS } from "../../render/self-hosting/names.ts";
import type { RebootContext } from "./context.ts";

/** So that a drain which cannot finish does not keep the cluster locked. */
const RETRY_AFTER_MS = 60 * 60_000;
const FEWEST_TO_SPARE_ONE = 3;

/** The node whose turn it is, if any. Those that must wait are told why, which `status` shows. */
export async function nextInTurn(context: RebootContext, nodes: readonly Node[]): Promise<Node | undefined> {
  const isDue = ({ metadata }: Node): boolean =>
    !(Date.parse(metadata.annotations?.[REBOOT_ANNOTATIONS.retryAfter] ?? "") > context.now());
  const common = await clusterObstacle(context, nodes);
  for (const node of nodes.filter((each) => wantsReboot(each) && isDue(each))) {
    const reason = common ?? (await ownObstacle(context, node, nodes));
    if (reason === undefined) return node;
    await patchNode(context.client, node.metadata.name, ({ metadata }) =>
      metadata.annotations?.[REBOOT_ANNOTATIONS.blocked] === reason
        ? undefined
        : { annotations: { [REBOOT_ANNOTATIONS.blocked]: reason } },
    );
  }
  return undefined;
}

/** After a turn that did not end in a reboot. */
export function postpone({ client, log, now }: RebootContext, name: string, reason: string): Promise<void> {
  log.info(`${name} waits for an hour: ${reason}`);
  const retryAfter = new Date(now() + RETRY_AFTER_MS).toISOString();
  const annotations = { [REBOOT_ANNOTATIONS.blocked]: reason, [REBOOT_ANNOTATIONS.retryAfter]: retryAfter };
  return patchNode(client, name, () => ({ annotations }));
}

async function clusterObstacle({ client }: RebootContext, nodes: readonly Node[]): Promise<string | undefined> {
  const out = nodes.find((node) => !isReady(node) || node.metadata.annotations?.[OUR_CORDON] !== undefined);
  if (out) return `${out.metadata.name} is ${isReady(out) ? "cordoned" : "not Ready"}`;
  for (const node of nodes) {
    const [reason] = await settleEvicted(client, node, quietTask);
    if (reason) return `the pods that were evicted from ${node.metadata.name} do not all run again: ${reason.line}`;
  }
  if (!nodes.some(wantsReboot)) return undefined;
  const unready = (await client.list<Pod>(CONTROL_PLANE_PODS)).find((pod) => !isReady(pod));
  return unready && `${podName(unready)} is not Ready`;
}

async function ownObstacle(context: RebootContext, node: Node, nodes: readonly Node[]): Promise<string | undefined> {
  const { name, annotations = {} } = node.metadata;
  const pods = await podsToEvict(context.client, [name]);
  const refusal = nodes.length > 1 && unmanagedRefusal(pods);
  if (refusal) return `${refusal.message}: ${refusal.evidence.join(", ")}`;
  if (annotations[REBOOT_ANNOTATIONS.ifSpared] === undefined || annotations[REBOOT_ANNOTATIONS.anyway] === "true")
    return undefined;
  const casualty = await casualtyOf(context, name, pods, nodes);
  return (
    casualty &&
    `${casualty} would be down meanwhile; \`kubectl annotate node ${name} ${REBOOT_ANNOTATIONS.anyway}=true\` accepts that`
  );
}

/** What the cluster has only on this node. */
async function casualtyOf(
  { client, plane }: RebootContext,
  name: string,
  pods: readonly Pod[],
  nodes: readonly Node[],
): Promise<string | undefined> {
  const isVital = (machines: readonly { readonly name: string }[], fewest: number): boolean =>
    machines.length < fewest && machines.some((machine) => machine.name === name);
  if (isVital(plane.controllers, FEWEST_TO_SPARE_ONE) || isVital(plane.etcdMachines, FEWEST_TO_SPARE_ONE))
    return "the API";
  for (const pod of await strandedPods(client, pods.filter(isReady), nodes)) {
    const peers = await client.list<Pod>(collectionPath("v1", "Pod", pod.metadata.namespace));
    const standsIn = (peer: Pod): boolean =>
      peer.spec.nodeName !== name && isReady(peer) && ownerOf(peer)?.uid === ownerOf(pod)?.uid;
    if (ownerOf(pod) && !peers.some(standsIn)) return podName(pod);
  }
  return undefined;
}
