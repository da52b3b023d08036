import { readIfPresent } from "../../base/files.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { AgentConfig } from "../../render/agent-config.ts";
import { NETWORK_REPORT_PATH } from "../../render/host/network-report.ts";
import { GUARD_TABLE, SERVER_PEERS_PATH } from "../../render/host/peers.ts";
import { cachedInventory, type InventoryListener } from "../inventory.ts";
import { type RoleContext, reconciler } from "../reconciler.ts";
import { exec, nftTables, replaceFile } from "../system.ts";
import { emptyChainMender } from "./empty-chains.ts";
import { startFirewall } from "./firewall.ts";
import { hostPortKeeper } from "./host-ports.ts";
import { startNetwork } from "./network.ts";
import { enforcePolicies } from "./policy/enforce.ts";
import { serviceKeeper } from "./services.ts";
import { Upkeep } from "./upkeep.ts";

/** After a firewall has flushed the ruleset, pods are open for this long at most. */
const LOOK_INTERVAL_MS = 2000;
const CHAINS_INTERVAL_MS = 10_000;

/** Starts all that keeps this machine's routes and rules in place. */
export async function startNetworkRoles(
  { machine, addresses, network, rules }: AgentConfig,
  role: (name: string) => RoleContext,
  reader: KubeClient,
  stateDirectory: string,
): Promise<InventoryListener> {
  const upkeep = new Upkeep();
  const context = role("network");
  const listeners: InventoryListener[] = [];
  if (rules) {
    listeners.push(startFirewall(role("firewall"), machine, stateDirectory, upkeep));
    const hostPorts = role("host-ports");
    upkeep.keep(hostPorts, "host-ports", hostPortKeeper(hostPorts.log, rules.portmap, exec))();
    lookOut(role("rules"), rules.proxyTables, upkeep);
    const chains = role("chains");
    reconciler(chains, emptyChainMender(chains.log, rules.proxyTables, exec), CHAINS_INTERVAL_MS)();
  }
  if (network) {
    listeners.push(startNetwork(context, { ...network, machine, addresses }, upkeep));
    void enforcePolicies(role("policy"), reader, { ...network, machine }, { exec, stateDirectory, upkeep });
  }
  const tellAll: InventoryListener = (inventory) => {
    for (const listener of listeners) listener(inventory);
  };
  const cached = await cachedInventory(stateDirectory).catch(context.log.failure);
  if (cached) tellAll(cached);
  return tellAll;
}

/** Listing the tables is cheap enough to do often. When one has gone, everything is repaired at once. */
function lookOut(context: RoleContext, proxyTables: readonly string[], upkeep: Upkeep): void {
  const { log } = context;
  const keepServices = serviceKeeper(log, proxyTables);
  let before: { readonly tables: readonly string[]; readonly peers?: string } = { tables: [] };

  async function look(): Promise<void> {
    const tables = await nftTables(exec);
    const peers = await readIfPresent(SERVER_PEERS_PATH);
    const lost = before.tables.filter((table) => !tables.includes(table));
    if (lost.length > 0) log.info(`nftables no longer has ${lost.join(", ")}`);
    if (lost.length > 0 || peers !== before.peers) upkeep.repairAll();
    before = { tables, peers };
    await keepServices(tables, lost.includes(`inet ${GUARD_TABLE}`));
  }

  async function lookAndReport(): Promise<void> {
    await upkeep.attempt("services", look).catch(log.failure);
    await replaceFile(NETWORK_REPORT_PATH, JSON.stringify(upkeep.report())).catch(log.failure);
  }
  reconciler(context, lookAndReport, LOOK_INTERVAL_MS)();
}
