import type { Service } from "../../kube/types.ts";
import { canonicalAddress, familyOf } from "../../net/address.ts";

export const HOLD_TABLE = "bootkeel-hold";
/** The rules lapse by themselves, so that a run that is killed leaves nothing in the way. */
const HOLD_SECONDS = 60;

/**
 * A kube-proxy removes another mode's rules before it has written its own. A connection that no rule claims in that
 * moment would be refused, or sent to the default gateway. These rules drop its first packet, so the client sends it
 * again a second later. Their priority is after NAT and IPVS, so they see only what nothing has claimed.
 */
export function holdRules(serviceRanges: readonly string[], services: readonly Service[]): string {
  const to = (address: string): string => `${familyOf(address) === 4 ? "ip" : "ip6"} daddr ${address}`;
  const matches = services.flatMap(({ spec, status }) => {
    const balanced = status?.loadBalancer?.ingress?.flatMap(({ ip }) => ip ?? []) ?? [];
    const addresses = [...(spec.externalIPs ?? []), ...balanced].flatMap((text) => canonicalAddress(text) ?? []);
    return (spec.ports ?? []).flatMap(({ protocol, port, nodePort }) => {
      const onPort = (number: number): string => `${protocol === "UDP" ? "udp" : "tcp"} dport ${number}`;

      const local = [
        ...addresses.map((address) => `${to(address)} ${onPort(port)}`),
        ...(nodePort ? [onPort(nodePort)] : []),
      ];
      return protocol === "SCTP" ? [] : local;
    });
  });
  const chain = (hook: string, own: readonly string[]): string => `  chain ${hook} {
    type filter hook ${hook} priority 200;
    meta l4proto != @held accept
    ct state != new accept
    ct status dnat accept
${[...serviceRanges.map(to), ...own].map((match) => `    ${match} drop`).join("\n")}
  }`;
  return `add table inet ${HOLD_TABLE}
delete table inet ${HOLD_TABLE}
table inet ${HOLD_TABLE} {
  set held { type inet_proto; flags timeout; elements = { 6 timeout ${HOLD_SECONDS}s, 17 timeout ${HOLD_SECONDS}s }; }
${chain("input", matches)}
${chain("forward", [])}
${chain("output", [])}
}
`;
}
