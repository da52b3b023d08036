import { readdir, readFile, readlink, rm } from "node:fs/promises";
import { join } from "node:path";
import { readIfPresent } from "../base/files.ts";
import type { AgentConfig } from "../render/agent-config.ts";
import { balancerBackends } from "../render/components/balancer-backends.ts";
import type { Inventory } from "../render/inventory.ts";
import { REVISION_VARIABLE } from "../render/machine-config.ts";
import { type InventoryListener, withInventory } from "./inventory.ts";
import type { RoleContext } from "./reconciler.ts";
import { replaceFile } from "./system.ts";

/** Keeps the local balancer pointed at the inventory's controllers. */
export function startBalancer(context: RoleContext, config: AgentConfig, stateDirectory: string): InventoryListener {
  // On disk, so that an agent killed between writing and signalling still signals.
  const reloadOwed = join(stateDirectory, "balancer-reload");
  return withInventory(context, async (inventory) => {
    const text = nextBackends(await readIfPresent(config.balancer.backends), inventory);
    if (text !== undefined) {
      await replaceFile(reloadOwed, "");
      await replaceFile(config.balancer.backends, text);
    }
    if ((await readIfPresent(reloadOwed)) === undefined) return;
    const master = await findMaster();
    if (master !== undefined) process.kill(master, "SIGUSR2");
    await rm(reloadOwed);
    context.log.info(
      master ? "reloaded with new control-plane nodes" : "not running; it will start with the new control-plane nodes",
    );
  });
}

/**
 * The file's new text, if it should change. The inventory came through one of the present back ends, so one that
 * names none of them is from before a restore, and following it would cut this machine off for good.
 */
export function nextBackends(present: string | undefined, { machines }: Inventory): string | undefined {
  const controllers = machines
    .filter(({ role }) => role === "control-plane")
    .flatMap(({ addresses }) => addresses[0] ?? []);
  const text = balancerBackends(controllers);
  if (controllers.length === 0 || text === present) return undefined;
  const known = present?.split(/\s+/);
  return !known || controllers.some((address) => known.includes(address)) ? text : undefined;
}

/** HAProxy's workers inherit the master's environment, so the master is the oldest process that has it. */
async function findMaster(): Promise<number | undefined> {
  // A process may end at any moment, and then reads as empty.
  const read = (pid: string, file: string): Promise<string> =>
    readFile(`/proc/${pid}/${file}`, "latin1").catch(() => "");
  const network = await readlink("/proc/self/ns/net");
  const candidates: { readonly pid: number; readonly started: number }[] = [];
  for (const pid of (await readdir("/proc")).filter((name) => /^\d+$/.test(name))) {
    // Any pod can pose as a component, but only the machine's own share its network.
    if ((await readlink(`/proc/${pid}/ns/net`).catch(() => "")) !== network) continue;
    if (!`\0${await read(pid, "environ")}`.includes(`\0${REVISION_VARIABLE}=balancer:`)) continue;
    const started = (await read(pid, "stat")).split(") ").at(-1)?.split(" ")[19];
    if (started) candidates.push({ pid: Number(pid), started: Number(started) });
  }
  return candidates.sort((a, b) => a.started - b.started || a.pid - b.pid)[0]?.pid;
}
