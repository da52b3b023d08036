import { listOf } from "../../config/cluster.ts";
import { canonicalAddress, familyOf, splitHostPort } from "../../net/address.ts";
import { addressBits, cidrContains, cidrsOverlap, nthAddress, parseCidr, tryParseCidr } from "../../net/cidr.ts";
import { ROUTE_PROTOCOL } from "../../render/paths.ts";
import { addressesOf, type Facts, linesOf } from "./facts.ts";
import type { Check } from "./system-checks.ts";

/** Shorter ones stand for the default route, as a VPN's two halves do. */
const SHORTEST_PREFIX = 7;

/** Made by `prepare-host` or by an agent, which take them over again. */
const OWN_ROUTE = new RegExp(` (metric 4096|proto ${ROUTE_PROTOCOL})\\b`);

/** Neither range can change later, and all that lies in one is out of reach from the cluster. */
export const ranges: Check = function* (facts, { cluster: { network }, adopts }) {
  if (adopts) return;
  const held = addressesOf(facts).filter(({ link, address }) => link !== "lo" && !address.startsWith("fe80:"));
  for (const key of ["podCIDR", "serviceCIDR"] as const) {
    const another = `Choose another network.${key}`;
    // Without encapsulation, routes to the pods are the user's to make.
    const routed = key === "podCIDR" && (network.encapsulation === "none" || network.provider === "none");
    for (const range of listOf(network[key])) {
      const named = `network.${key} ${range}`;
      const links = held.filter(({ address, prefix }) => cidrsOverlap(range, `${address}/${prefix}`));
      for (const { link, address, prefix } of links) {
        const problem = `${link} is on ${address}/${prefix}, which overlaps ${named}`;
        yield { check: "ranges", problem, fix: `${another}, or remove ${link} if it is left over.` };
      }
      if (links.length > 0) continue;
      const clusterDns = key === "serviceCIDR" && parseCidr(range).size > 10n ? nthAddress(range, 10) : undefined;
      for (const [address, what] of neededAddresses(facts)) {
        if (!cidrContains(range, address) || address === clusterDns) continue;
        yield { check: "ranges", problem: `${what} ${address}, which lies in ${named}`, fix: `${another}.` };
      }
      const routes = routed ? [] : routesOf(facts).filter(({ to }) => cidrsOverlap(range, to));
      const inside = routes.filter(({ to }) => parseCidr(to).prefix >= parseCidr(range).prefix);
      if (inside.length > 0) {
        const fix = `${another}, or delete the route if it is left over.`;
        yield {
          check: "ranges",
          problem: `it has a route into ${named}`,
          evidence: inside.map(({ line }) => line),
          fix,
        };
      } else if (routes[0]) {
        const problem = `its route to ${routes[0].to} covers ${named}`;
        yield { check: "ranges", warning: true, problem, fix: `${another} if your network uses those addresses.` };
      }
    }
  }
};

export function nameServersOf(facts: Facts): string[] {
  const servers = linesOf(facts, "resolvers").flatMap((line) => canonicalAddress(line.split(/\s+/)[1] ?? "") ?? []);
  return [...new Set(servers)];
}

function neededAddresses(facts: Facts): Map<string, string> {
  const peers = linesOf(facts, "connections").map((line) => splitHostPort(line.split(/\s+/)[3] ?? "").host);
  const gateways = linesOf(facts, "routes").map((line) => /^default via (\S+)/.exec(line)?.[1] ?? "");
  const described = (addresses: readonly string[], what: string): [string, string][] =>
    addresses.flatMap((text) => {
      const address = canonicalAddress(text.replace(/^::ffff:(?=\d+\.)/, ""));
      return address ? [[address, what]] : [];
    });
  return new Map([
    ...described(peers, "it is connected to"),
    ...described(gateways, "its gateway is"),
    ...described(nameServersOf(facts), "it uses the name server"),
  ]);
}

/** Those that lead somewhere: an `unreachable` or `blackhole` route starts with that word. */
function routesOf(facts: Facts): { readonly to: string; readonly line: string }[] {
  return linesOf(facts, "routes").flatMap((line) => {
    if (OWN_ROUTE.test(line)) return [];
    const [first = ""] = line.split(" ");
    const to = tryParseCidr(canonicalAddress(first) ? `${first}/${addressBits(familyOf(first))}` : first);
    return to && to.prefix >= SHORTEST_PREFIX ? [{ to: to.text, line }] : [];
  });
}
