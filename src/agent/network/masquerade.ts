import { familyOf } from "../../net/address.ts";
import type { NetworkSettings } from "./layout.ts";

export const TABLE = "bootkeel";
const MULTICAST = { 4: "224.0.0.0/4", 6: "ff00::/8" } as const;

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
