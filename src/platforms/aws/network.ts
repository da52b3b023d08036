import { MOST_ZONES, SUBNET_USES, type SubnetUse, zoneRange } from "../../config/cloud-subnets.ts";
import { byKey, type Model, type Text, type Tier } from "../cloud/model.ts";
import { type Block, expression, type Resource, type Stack } from "../cloud/stack.ts";

/** The network, and its security groups. */
export interface Site {
  readonly stack: Stack;
  readonly model: Model;
  readonly network: Text;
  subnet(use: SubnetUse, zone: string): Text;
  /** Machines need a way out from their first boot. */
  readonly routes: readonly string[];
  readonly firewall: Readonly<Record<Tier | "balancer", Resource>>;
}

/** The key that the controller manager and the disk driver put on what they make. */
export function clusterTag({ prefix }: Model): string {
  return `kubernetes.io/cluster/${prefix}`;
}

export function tagsOf(model: Model, name: string): Record<string, string> {
  return { Name: name, ...model.settings.tags, [clusterTag(model)]: "owned" };
}

/** The arguments that name a resource. */
export function named(model: Model, name: string): Block {
  return { name, tags: tagsOf(model, name) };
}

/** Tell the controller manager where balancers go. */
const SUBNET_ROLES: Readonly<Record<SubnetUse, Block>> = {
  machines: {},
  pools: { "kubernetes.io/role/internal-elb": "1" },
  edge: { "kubernetes.io/role/elb": "1" },
};

export function declareSite(stack: Stack, model: Model): Site {
  const site = { stack, model, ...declareNetwork(stack, model) };
  const firewall = byKey([...model.tiers, "balancer" as const], (tier) => [
    tier,
    stack.resource("aws_security_group", tier, { ...named(model, `${model.prefix}-${tier}`), vpc_id: site.network }),
  ]);
  return { ...site, firewall };
}

function declareNetwork(stack: Stack, model: Model): Pick<Site, "network" | "subnet" | "routes"> {
  const { prefix, settings } = model;
  const { id, cidr, ipv6, subnets = [], publicSubnets = subnets } = settings.network;
  const given: Site["subnet"] = (use, zone) =>
    String((use === "edge" ? publicSubnets : subnets)[settings.zones.indexOf(zone)]);
  if (id) return { network: id, subnet: given, routes: [] };

  const vpc = stack.resource("aws_vpc", "main", {
    cidr_block: cidr,
    assign_generated_ipv6_cidr_block: ipv6,
    enable_dns_hostnames: true,
    tags: tagsOf(model, prefix),
  });
  const inVpc = (name: string): Block => ({ vpc_id: vpc.id, tags: tagsOf(model, `${prefix}-${name}`) });
  const routes: string[] = [];
  const routeTable = (name: string, ipv4Way: Block, ipv6Way: Block): Resource => {
    const table = stack.resource("aws_route_table", name, inVpc(name));
    const route = (family: number, body: Block): void =>
      void routes.push(
        stack.resource("aws_route", `${name}_ipv${family}`, { route_table_id: table.id, ...body }).address,
      );
    route(4, { destination_cidr_block: "0.0.0.0/0", ...ipv4Way });
    if (ipv6) route(6, { destination_ipv6_cidr_block: "::/0", ...ipv6Way });
    return table;
  };
  const gateway = stack.resource("aws_internet_gateway", "main", inVpc("internet"));
  const open = routeTable("public", { gateway_id: gateway.id }, { gateway_id: gateway.id });
  const egress =
    settings.private && ipv6 ? stack.resource("aws_egress_only_internet_gateway", "main", inVpc("egress")) : undefined;

  const zones = byKey(settings.zones, (zone, index) => {
    const made = byKey(SUBNET_USES, (use, quarter) => [
      use,
      stack.resource("aws_subnet", `${use}_${zone}`, {
        vpc_id: vpc.id,
        availability_zone: zone,
        cidr_block: zoneRange(cidr, use, index),
        ...(ipv6 && {
          ipv6_cidr_block: expression(`cidrsubnet(${vpc.address}.ipv6_cidr_block, 8, ${quarter * MOST_ZONES + index})`),
          assign_ipv6_address_on_creation: true,
        }),
        tags: { ...tagsOf(model, `${prefix}-${use}-${zone}`), ...SUBNET_ROLES[use] },
      }),
    ]);
    let inner = open;
    if (settings.private) {
      // One for each zone, so that the loss of a zone cuts off no other.
      const tags = tagsOf(model, `${prefix}-nat-${zone}`);
      const address = stack.resource("aws_eip", `nat_${zone}`, { domain: "vpc", tags });
      const body = { allocation_id: address.id, subnet_id: made.edge.id, tags, depends_on: [gateway.address] };
      const nat = stack.resource("aws_nat_gateway", `nat_${zone}`, body);
      inner = routeTable(`private_${zone}`, { nat_gateway_id: nat.id }, { egress_only_gateway_id: egress?.id });
    }
    for (const use of SUBNET_USES) {
      const body = { subnet_id: made[use].id, route_table_id: (use === "edge" ? open : inner).id };
      routes.push(stack.resource("aws_route_table_association", `${use}_${zone}`, body).address);
    }
    return [zone, made];
  });
  return { network: vpc.id, subnet: (use, zone) => zones[zone]?.[use].id ?? "", routes };
}
