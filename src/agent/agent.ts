import { setMaxListeners } from "node:events";
import { readFile } from "node:fs/promises";
import { openStored } from "../base/stored.ts";
import type { KubeClient } from "../kube/client.ts";
import type { AgentConfig, AgentIdentity } from "../render/agent-config.ts";
import { startAddonRoles } from "./addons/index.ts";
import { startApprover } from "./approver/approver.ts";
import { runSchedule } from "./backup/schedule.ts";
import { startBalancer } from "./balancer.ts";
import { connectAs } from "./connect.ts";
import { startEtcdUpkeep } from "./etcd/upkeep.ts";
import { followInventory, type InventoryListener } from "./inventory.ts";
import { roleLog } from "./log.ts";
import { startLoopback } from "./loopback/loopback.ts";
import { startNetworkRoles } from "./network/index.ts";
import { startNodes } from "./nodes.ts";
import type { RoleContext } from "./reconciler.ts";
import { renderedFormat } from "./rendered-format.ts";
import { watchRuntime } from "./runtime.ts";
import { exec } from "./system.ts";

export async function readAgentConfig(path: string): Promise<AgentConfig> {
  return openStored(await readFile(path, "utf8"), renderedFormat(path, { machine: "string" }));
}

export interface Surroundings {
  readonly stateDirectory: string;
  readonly attemptBackup: () => Promise<string>;
}

/** Runs the roles that the configuration names, until `signal` aborts. */
export async function runAgent(
  config: AgentConfig,
  { stateDirectory, attemptBackup }: Surroundings,
  signal: AbortSignal,
): Promise<void> {
  setMaxListeners(0, signal);
  const role = (name: string): RoleContext => ({ log: roleLog(name), signal });
  const clientFor = (identity: AgentIdentity): Promise<KubeClient> => connectAs(identity, config.api, signal);
  if (config.runtime) watchRuntime(role("runtime"), config.runtime.socket);
  const { machine } = config;
  if (config.checkpointer) {
    const { startCheckpointer } = await import("./self-hosting/checkpointer.ts");
    await startCheckpointer(role("checkpointer"), await clientFor(config.checkpointer), config);
  }
  const listeners: InventoryListener[] = [startBalancer(role("balancer"), config, stateDirectory)];
  const reader = await clientFor(config.reader);

  listeners.push(await startNetworkRoles(config, role, reader, stateDirectory));
  if (config.approver) listeners.push(startApprover(role("approver"), await clientFor(config.approver)));
  if (config.nodes) listeners.push(startNodes(role("nodes"), await clientFor(config.nodes)));
  if (config.nodes) listeners.push(startLoopback(role("loopback"), machine));
  if (config.nodes && config.reboots) {
    const { startReboots } = await import("./os-updates/index.ts");
    const settings = { ...config.reboots, machine, identity: config.nodes };
    listeners.push(startReboots(role("reboots"), await clientFor(config.nodes), settings));
  }
  await startAddonRoles(config, role, clientFor);
  if (config.configServer) {
    const { startConfigServer } = await import("./join/config-server.ts");
    const client = await clientFor(config.configServer.client);
    const settings = { ...config.configServer, kubeletsCa: config.api.ca };
    listeners.push(await startConfigServer(role("config-server"), settings, client));
  }
  if (config.images) {
    const { startImages } = await import("./join/images.ts");
    const settings = { ...config.images, machine, reader: config.reader };
    listeners.push(startImages(role("images"), settings, { client: reader, exec, stateDirectory }));
    const { sweepProxyChains } = await import("./join/proxy-sweep.ts");
    void sweepProxyChains(role("proxy-sweep"), reader, machine, exec);
    const { startRejoin } = await import("./join/rejoin.ts");
    listeners.push(startRejoin(role("rejoin"), reader, machine, exec));
  }
  if (config.instance) {
    const { startInstance } = await import("./cloud/instance.ts");
    startInstance(role("instance"), await clientFor(config.instance.client), { ...config.instance, machine });
  }
  if (config.nodeController) {
    const { startRelay } = await import("./operator/node-controller/relay.ts");
    await startRelay(role("node-controller"), reader, machine);
  }
  if (config.etcd) listeners.push(await startEtcdUpkeep(role("etcd"), config.etcd, machine, stateDirectory));
  if (config.backup) void runSchedule(role("backup"), config.backup.everyMs, stateDirectory, attemptBackup);

  await followInventory(role("inventory"), reader, stateDirectory, (inventory) => {
    for (const listener of listeners) listener(inventory);
  });
}
