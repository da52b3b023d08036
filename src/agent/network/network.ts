import { familyOf } from "../../net/address.ts";
import type { Inventory } from "../../render/inventory.ts";
import type { InventoryListener } from "../inventory.ts";
import type { RoleContext } from "../reconciler.ts";
import { type Exec, exec } from "../system.ts";
import { changesBetween } from "./changes.ts";
import { observeKernel } from "./kernel.ts";
import { desiredLayout, type NetworkSettings } from "./layout.ts";
import type { Upkeep } from "./upkeep.ts";

const TABLE = "bootkeel";
const MULTICAST = { 4: "224.0.0.0/4", 6: "ff00::/8" } as const;

/** Keeps masquerading and the routes to other nodes' pods in place. Nothing is removed when the agent stops. */
export function startNetwork(context: RoleContext, settings: NetworkSettings, upkeep: Upkeep): InventoryListener {
  let listedWhenSet: string | undefined;
  const listTable = (): Promise<string> => exec(["nft", "list", "table", "inet", TABLE]);
  async function masquerade(): Promise<void> {
    if (listedWhenSet && listedWhenSet === (await listTable().catch(() => undefined))) return;
    await exec(["nft", "-f", "-"], masqueradeRules(settings));
    listedWhenSet = await listTable();
    context.log.info(`masquerading ${settings.podRanges.join(" and ")}`);
  }
  upkeep.keep(context, "masquerade", masquerade)();

  let inventory: Inventory | undefined;
  async function route(): Promise<void> {
    if (!inventory) return;
    const changes = await syncRoutes(settings, inventory, exec);
    if (changes.length > 0) context.log.info(`${changes.length} changes: ${changes.slice(0, 8).join("; ")}`);
  }
  const reconcile = upkeep.keep(context, "routes", route);
  return (latest) => {
    inventory = latest;
    reconcile();
  };
}

/** Brings tunnels and routes in line with the inventory, and gives the commands that it took. */
export async function syncRoutes(settings: NetworkSettings, inventory: Inventory, exec: Exec): Promise<string[]> {
  const { links, layout } = await observeKernel(exec);
  const { machines, encapsulation = settings.encapsulation } = inventory;
  const { ip, bridge } = changesBetween(layout, desiredLayout({ ...settings, encapsulation }, machines, links));
  // One peer's bad route must not cut off the others.
  const batch = async (program: string, lines: readonly string[]): Promise<void> => {
    if (lines.length > 0) await exec([program, "-force", "-batch", "-"], `${lines.join("\n")}\n`);
  };
  try {
    await batch("ip", ip);
  } finally {
    await batch("bridge", bridge);
  }
  return [...ip, ...bridge];
}

/** One transaction for `nft -f`: what this node's pods send to anything but pods leaves with the node's address. */
export function masqueradeRules({
  podRanges,
  clusterRanges,
}: Pick<NetworkSettings, "podRanges" | "clusterRanges">): string {
  const rules = podRanges.map((range) => {
    const family = familyOf(range);
    const ip = family === 4 ? "ip" : "ip6";
    const exempt = [...clusterRanges.filter((cluster) => familyOf(cluster) === family), MULTICAST[family]];
    // Random source ports keep connections that are opened at the same moment from colliding.
    return `    ${ip} saddr ${range} ${exempt.map((to) => `${ip} daddr != ${to}`).join(" ")} masquerade fully-random`;
  });
  return [
    // Adding it first lets the deletion succeed when there is no table yet.
    `add table inet ${TABLE}`,
    `delete table inet ${TABLE}`,
    `table inet ${TABLE} {`,
    "  chain postrouting {",
    "    type nat hook postrouting priority srcnat; policy accept;",
    ...rules,
    "  }",
    "}",
    "",
  ].join("\n");
}
