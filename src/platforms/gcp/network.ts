import { SUBNET_USES, type SubnetUse, subnetRange } from "../../config/cloud-subnets.ts";
import { clientsOf, rangesByFamily } from "../cloud/firewall.ts";
import { type Balancer, byKey, labelsOf, type Model, portsText, type Text, type Tier } from "../cloud/model.ts";
import type { Block, Resource, Stack } from "../cloud/stack.ts";

export interface Site {
  readonly stack: Stack;
  readonly model: Model;
  readonly network: Text;
  readonly subnets: Readonly<Record<SubnetUse, Text>>;
  readonly addresses: Readonly<Record<Balancer["name"], Text>>;
  /** Machines need a way out from their first boot. */
  readonly routes: readonly string[];
  /** The service account of the machines that pull. */
  readonly puller?: Resource;
}

/** Where the health checks of external and of internal passthrough balancers come from. */
const CHECKERS = {
  external: ["35.191.0.0/16", "209.85.152.0/22", "209.85.204.0/22"],
  internal: ["35.191.0.0/16", "130.211.0.0/22"],
};

export function networkTag({ prefix }: Model, tier: Tier): string {
  return `${prefix}-${tier}`;
}

export function declareSite(stack: Stack, model: Model): Site {
  const network = declareNetwork(stack, model);
  const inside = model.settings.private && { address_type: "INTERNAL", subnetwork: network.subnets.edge };
  const addresses = byKey(model.balancers, ({ name }) => {
    const body = { name: `${model.prefix}-${name}`, ...inside, labels: labelsOf(model) };
    return [name, stack.resource("google_compute_address", name, body).get("address")];
  });
  return { stack, model, ...network, addresses };
}

function declareNetwork(stack: Stack, { prefix, settings }: Model): Pick<Site, "network" | "subnets" | "routes"> {
  const { id, cidr, ipv6, subnets: [own = ""] = [] } = settings.network;
  if (id) return { network: id, subnets: byKey(SUBNET_USES, (use) => [use, own]), routes: [] };
  const body = { name: prefix, auto_create_subnetworks: false, enable_ula_internal_ipv6: ipv6 && settings.private };
  const network = stack.resource("google_compute_network", "main", body).get("self_link");
  const subnets = byKey(SUBNET_USES, (use) => [
    use,
    stack
      .resource("google_compute_subnetwork", use, {
        name: `${prefix}-${use}`,
        network,
        ip_cidr_range: subnetRange(cidr, use),
        private_ip_google_access: true,
        ...(ipv6 && { stack_type: "IPV4_IPV6", ipv6_access_type: settings.private ? "INTERNAL" : "EXTERNAL" }),
      })
      .get("self_link"),
  ]);
  if (!settings.private) return { network, subnets, routes: [] };
  const nat = stack.resource("google_compute_router_nat", "main", {
    name: prefix,
    router: stack.resource("google_compute_router", "main", { name: prefix, network }).get("name"),
    nat_ip_allocate_option: "AUTO_ONLY",
    source_subnetwork_ip_ranges_to_nat: "ALL_SUBNETWORKS_ALL_IP_RANGES",
  });
  return { network, subnets, routes: [nat.address] };
}

export function declareFirewall({ stack, model, network }: Site): void {
  const { prefix, settings } = model;
  const declare = (name: string, body: Block): void =>
    void stack.resource("google_compute_firewall", name, { name: `${prefix}-${name}`, network, ...body });
  for (const { name, to, protocol, ports, from } of model.rules) {
    const rule = {
      target_tags: [networkTag(model, to)],
      allow: [{ protocol, ports: ports && [String(portsText(ports))] }],
    };
    if (from.kind === "tiers") {
      declare(name, { ...rule, source_tags: from.tiers.map((tier) => networkTag(model, tier)) });
      continue;
    }
    const checkers = CHECKERS[settings.private ? "internal" : "external"];
    const ranges = from.kind === "ranges" ? from.ranges : [...clientsOf(model, from.balancer), ...checkers];
    for (const [family, some] of rangesByFamily(ranges))
      declare(`${name}-v${family}`, { ...rule, source_ranges: some });
  }
  // A network of the user's own may have wider rules, as the default network has.
  for (const [family, some] of rangesByFamily(["0.0.0.0/0", "::/0"])) {
    const target_tags = model.tiers.map((tier) => networkTag(model, tier));
    declare(`refuse-the-rest-v${family}`, {
      priority: 1100,
      target_tags,
      source_ranges: some,
      deny: [{ protocol: "all" }],
    });
  }
}
