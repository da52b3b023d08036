import { familyOf } from "../../../net/address.ts";
import { POLICY_TABLE } from "../../../render/host/policy-names.ts";

/**
 * A newer nft stores a lone `type` in a form that crashes nft 1.0.6, whichever table that is changing. Upstream's
 * kube-proxy images have that version, and their Services would stop. `typeof` and concatenations are safe.
 */
const KEYS = {
  ifname: "typeof iifname",
  ipv4_addr: "typeof ip saddr",
  ipv6_addr: "typeof ip6 saddr",
} as const;
type Key = keyof typeof KEYS;

export interface NftSet {
  readonly name: string;
  readonly key: readonly [Key] | readonly [Key, Key | "inet_service"];
  readonly elements: readonly string[];
}

export interface Chain {
  readonly name: string;
  /** Such as `forward priority filter`. */
  readonly hook?: string;
  readonly rules: readonly string[];
}

/** A name always stands for the same type of set, or for the same hook. */
export interface Table {
  readonly family: (typeof TABLE_FAMILIES)[number];
  readonly sets: readonly NftSet[];
  readonly chains: readonly Chain[];
}

export const TABLE_FAMILIES = ["inet", "bridge"] as const;
export const IP = { 4: "ip", 6: "ip6" } as const;

/** IPv6's counterpart of ARP. No router passes it on with this hop limit. */
export const NEIGHBOUR_DISCOVERY = ["nd-neighbor-solicit", "nd-neighbor-advert"].map(
  (type) => `icmpv6 type ${type} ip6 hoplimit 255 accept`,
);

/** Such as `ip6 saddr fd00::/64`. */
export function addressIs(field: "saddr" | "daddr", addressOrRange: string): string {
  return `${IP[familyOf(addressOrRange)]} ${field} ${addressOrRange}`;
}

/** For those who read the rules. nft has no escapes, and takes at most 128 bytes. */
export function comment({ namespace, name }: { readonly namespace: string; readonly name: string }): string {
  return `comment "${`${namespace}/${name}`.replace(/[^\w./-]/g, "?").slice(0, 120)}"`;
}

/**
 * Input for `nft -f`, which the kernel takes whole or not at all. Tables are refilled and not made anew, so that
 * their hooks never leave the packets' path. `present` is what `nft list table` says of them.
 */
export function transaction(tables: readonly Table[], present = ""): string {
  const listings = present.split(/^(?=table )/m);
  const lines = tables.flatMap(({ family, sets, chains }) => {
    const table = `${family} ${POLICY_TABLE}`;
    const listing = listings.find((text) => text.startsWith(`table ${table} `)) ?? "";
    const desired = new Set([...sets, ...chains].map(({ name }) => name));
    return [
      `add table ${table}`,
      `flush table ${table}`,
      ...[...listing.matchAll(/^\t(chain|set) (\w+) /gm)]
        .filter(([, , name = ""]) => !desired.has(name))
        .map(([, kind, name]) => `delete ${kind} ${table} ${name}`),
      ...sets.flatMap(({ name, key, elements }) => [
        `add set ${table} ${name} { ${key.length === 1 ? KEYS[key[0]] : `type ${key.join(" . ")}`}; }`,
        `flush set ${table} ${name}`,
        ...(elements.length > 0 ? [`add element ${table} ${name} { ${[...new Set(elements)].join(", ")} }`] : []),
      ]),
      ...chains.map(
        ({ name, hook }) => `add chain ${table} ${name}${hook ? ` { type filter hook ${hook}; policy accept; }` : ""}`,
      ),
      ...chains.flatMap(({ name, rules }) => rules.map((rule) => `add rule ${table} ${name} ${rule}`)),
    ];
  });
  return `${lines.join("\n")}\n`;
}
