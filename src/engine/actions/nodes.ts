import type { KubeClient } from "../../kube/client.ts";
import { awaitEvicted as awaitEvictedFrom } from "../../kube/drain/evicted.ts";
import { cordonNode, drainLimits, drainNode, uncordonNode } from "../../kube/drain.ts";
import { conditionOf, isReady, type Node } from "../../kube/types.ts";
import { whyKubeletSilent } from "../health/kubelet.ts";
import { resetMachine } from "../machine/reset.ts";
import { type MachineContext, type StepContext, type WorkstationRun, withApi } from "./context.ts";
import { givingUp, MORE_PATIENCE, waitUntil } from "./waiting.ts";

/** It goes by the Node's name alone, since a group's instance is no machine of the file. */
export function drain(context: StepContext): Promise<void> {
  const { desired, step, task } = context;
  return withApi(context, (client) =>
    drainNode(client, String(step.machine), drainLimits(desired.cluster.rollout), task),
  );
}

export function awaitEvicted(context: StepContext): Promise<void> {
  const limits = drainLimits(context.desired.cluster.rollout);
  return withApi(context, (client) => awaitEvictedFrom(client, String(context.step.machine), limits, context.task));
}

export function cordon(context: StepContext): Promise<void> {
  return withApi(context, (client) => cordonNode(client, String(context.step.machine), "missed-upgrade"));
}

export function uncordon(context: StepContext): Promise<void> {
  return withApi(context, (client) => uncordonNode(client, String(context.step.machine)));
}

/** What keeps a Node from counting as Ready, or undefined. With no pod network installed, none can be. */
export function whyNodeNotReady(name: string, node: Node | undefined, hasNetwork: boolean): string | undefined {
  const ready = node && conditionOf(node, "Ready");
  if (!node || !ready || ready.status === "Unknown") return `the kubelet of ${name} is not reporting to the API`;
  if (isReady(node) || (!hasNetwork && /network/i.test(ready.message ?? ""))) return undefined;
  return `${name} is not Ready: ${ready.message ?? ready.reason}`;
}

/** A Node's status outlives its kubelet, so the kubelet itself must also answer through the API. */
export function awaitNode(context: MachineContext, kubernetes?: string): Promise<void> {
  const { name } = context.machine;
  const hasNetwork = context.desired.cluster.network.provider !== "none";
  const lacking = async (client: KubeClient): Promise<string | undefined> => {
    const node = await client.get<Node>(`/api/v1/nodes/${name}`);
    const version = node?.status?.nodeInfo?.kubeletVersion ?? "";
    if (node && kubernetes && !version.startsWith(`v${kubernetes}`)) return `${name} still reports ${version}`;
    return whyNodeNotReady(name, node, hasNetwork) ?? whyKubeletSilent(client, name);
  };
  const fix = `See \`bootkeel ssh ${name} -- sudo journalctl -u kubelet\`. ${MORE_PATIENCE}`;
  const giveUp = givingUp(context, "node.not-ready", "its Node made no progress", fix);
  return waitUntil(context, () => withApi(context, lacking), giveUp, 250);
}

export async function removeMachine(context: MachineContext<WorkstationRun>, reachable: boolean): Promise<void> {
  const { connections, platform, machine, desired, task } = context;
  context.lock?.forget(machine);
  connections.controllers = connections.controllers.filter(({ name }) => name !== machine.name);
  if (reachable && !platform.ownsMachines) {
    await resetMachine(context.host, { etcdDataDir: desired.cluster.etcd.dataDir }, task);
  }
  await connections.disconnect(machine);
  await platform.remove([machine], task);
}

export function deleteNode(context: StepContext): Promise<void> {
  return withApi(context, (client) => client.delete(`/api/v1/nodes/${context.step.machine}`));
}
