import { familyOf } from "../../../net/address.ts";
import type { Attachment } from "./attachments.ts";
import { addressIs, type Chain, IP, NEIGHBOUR_DISCOVERY, type Table } from "./nftables.ts";

/**
 * Ties each address to its pod's port on the bridge. Policies speak of addresses, so without this a new pod would
 * inherit what was granted to the last holder of its address, and any pod could send under another's.
 */
export function ownersTable(podRanges: readonly string[], attachments: readonly Attachment[]): Table {
  const families = podRanges.map(familyOf);
  const chain = (hook: string, port: string, field: "saddr" | "daddr"): Chain => ({
    name: hook,
    hook: `${hook} priority filter`,
    rules: [
      "ether type arp accept",
      // Frames with a VLAN tag would cross the bridge unseen by the other table.
      `${port} @ports ether type != ip ether type != ip6 drop`,
      ...NEIGHBOUR_DISCOVERY,
      ...families.map((family) => `${port} . ${IP[family]} ${field} @owners${family} accept`),
      `${port} @ports drop`,
      // A port that is not known yet. The machine's other bridges carry no such addresses.
      ...podRanges.map((range) => `${addressIs(field, range)} drop`),
    ],
  });
  return {
    family: "bridge",
    sets: [
      { name: "ports", key: ["ifname"], elements: attachments.map(({ port }) => `"${port}"`) },
      ...families.map((family) => ({
        name: `owners${family}`,
        key: ["ifname", `ipv${family}_addr`] as const,
        elements: attachments.flatMap(({ port, addresses }) =>
          addresses.filter((address) => familyOf(address) === family).map((address) => `"${port}" . ${address}`),
        ),
      })),
    ],
    chains: [chain("prerouting", "iifname", "saddr"), chain("postrouting", "oifname", "daddr")],
  };
}
