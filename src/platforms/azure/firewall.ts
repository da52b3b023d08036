import { sha256 } from "../../base/digest.ts";
import { clientsOf, rangesByFamily } from "../cloud/firewall.ts";
import { portsText, type Source } from "../cloud/model.ts";
import type { Block } from "../cloud/stack.ts";
import type { Site } from "./network.ts";

/** The controller manager numbers its rules from 500. */
const FIRST_PRIORITY = 100;
const LAST_PRIORITY = 4096;

export function declareRules({ stack, model, placed, securityGroup, tiers }: Site): void {
  const addresses = (ranges: readonly string[]): Block[] =>
    rangesByFamily(ranges).map(([, some]) => ({ source_address_prefixes: some }));
  const sourcesOf = (from: Source): Block[] => {
    if (from.kind === "tiers")
      return [{ source_application_security_group_ids: from.tiers.map((tier) => tiers[tier].id) }];
    if (from.kind === "ranges") return addresses(from.ranges);
    return addresses(clientsOf(model, from.balancer));
  };
  const allowed = model.rules.flatMap(({ name, to, protocol, ports, from }) =>
    sourcesOf(from).map((source, index) => ({
      name: `${name}-${index}`,
      access: "Allow",
      protocol: { tcp: "Tcp", udp: "Udp", icmp: "Icmp" }[protocol],
      destination_port_range: portsText(ports) ?? "*",
      destination_application_security_group_ids: [tiers[to].id],
      ...source,
    })),
  );
  // Azure's own rules would let in all of the virtual network.
  const everything = { protocol: "*", destination_port_range: "*", destination_address_prefix: "*" };
  const closed = { name: "refuse-the-rest", access: "Deny", source_address_prefix: "VirtualNetwork", ...everything };
  // That tag takes in the address from which every balancer's health probes come.
  const probes = { name: "health-probes", access: "Allow", source_address_prefix: "AzureLoadBalancer", ...everything };
  for (const rule of [...withPriorities([probes, ...allowed]), { ...closed, priority: LAST_PRIORITY }]) {
    stack.resource("azurerm_network_security_rule", rule.name, {
      resource_group_name: placed.resource_group_name,
      network_security_group_name: securityGroup.get("name"),
      direction: "Inbound",
      source_port_range: "*",
      ...rule,
    });
  }
}

/** No two rules may share a priority even for a moment, so a rule's depends on its name and not on its place. */
function withPriorities<Rule extends { readonly name: string }>(
  rules: readonly Rule[],
): (Rule & { priority: number })[] {
  const taken = new Set<number>();
  return rules.map((rule) => {
    let priority = FIRST_PRIORITY + (Number.parseInt(sha256(rule.name).slice(0, 6), 16) % 400);
    while (taken.has(priority)) priority += 1;
    taken.add(priority);
    return { ...rule, priority };
  });
}
