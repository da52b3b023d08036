import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { BootkeelError } from "../../base/errors.ts";
import { readIfPresent } from "../../base/files.ts";
import { AGENT_PEERS_FILE, FIREWALL_UNIT, inventoryPeersText } from "../../render/host/peers.ts";
import { PATHS } from "../../render/paths.ts";
import type { InventoryListener } from "../inventory.ts";
import type { RoleContext } from "../reconciler.ts";
import { exec, replaceFile } from "../system.ts";
import type { Upkeep } from "./upkeep.ts";

/** ufw takes a good part of a second for each rule. */
const PATIENCE_MS = 15 * 60_000;
/** A firewall that refuses a rule is not asked again several times a second. */
const RETRY_MS = 3000;

/** Tells `prepare-host` which machines belong to the cluster, and has it run whenever it finds something missing. */
export function startFirewall(
  context: RoleContext,
  machine: string,
  stateDirectory: string,
  upkeep: Upkeep,
): InventoryListener {
  const path = join(stateDirectory, AGENT_PEERS_FILE);
  let peers: string | undefined;

  async function work(): Promise<void> {
    if (peers !== undefined && peers !== (await readIfPresent(path))) await replaceFile(path, peers);
    const missing = (await exec(["sh", PATHS.prepareHost, "check"])).trim().replaceAll("\n", "; ");
    if (missing === "") return;
    context.log.info(missing);
    try {
      await exec(["systemctl", "start", FIREWALL_UNIT], undefined, PATIENCE_MS);
    } catch {
      await sleep(RETRY_MS, undefined, { signal: context.signal });
      throw new BootkeelError("agent.command-failed", `${missing}, and \`journalctl -u ${FIREWALL_UNIT}\` says why`);
    }
  }

  const reconcile = upkeep.keep(context, "firewall", work);
  reconcile();
  return (inventory) => {
    const latest = inventoryPeersText(inventory, machine);
    if (latest === peers) return;
    peers = latest;
    reconcile();
  };
}
