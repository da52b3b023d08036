import { sha256 } from "../../base/digest.ts";
import { SUBNET_USES, type SubnetUse, subnetRange } from "../../config/cloud-subnets.ts";
import type { Family } from "../../net/address.ts";
import { nthSubnet } from "../../net/cidr.ts";
import { byKey, labelsOf, type Model, type Text, type Tier } from "../cloud/model.ts";
import type { Block, Resource, Stack } from "../cloud/stack.ts";

/** The resource group, the network and its security groups. */
export interface Site {
  readonly stack: Stack;
  readonly model: Model;
  readonly group: Resource;
  /** The group, region and tags that most resources take. */
  readonly placed: { readonly resource_group_name: Text; readonly location: string; readonly tags: Block };
  readonly families: readonly Family[];
  readonly network: Text;
  readonly subnets: Readonly<Record<SubnetUse, Text>>;
  /** Machines need a way out from their first boot. */
  readonly routes: readonly string[];
  /** On every network card. */
  readonly securityGroup: Resource;
  readonly tiers: Readonly<Record<Tier, Resource>>;
  /** The identity of all machines but the bastion. */
  readonly puller?: Resource;
}

export function declareSite(stack: Stack, model: Model): Site {
  const { prefix, settings } = model;
  const { id, cidr, ipv6, subnets: [own = ""] = [] } = settings.network;
  const located = { location: settings.region, tags: labelsOf(model) };
  const group = stack.resource("azurerm_resource_group", "main", { name: prefix, ...located });
  const placed = { resource_group_name: group.get("name"), ...located };
  const securityGroup = stack.resource("azurerm_network_security_group", "main", { name: prefix, ...placed });
  const tiers = byKey(model.tiers, (tier) => [
    tier,
    stack.resource("azurerm_application_security_group", tier, { name: tier, ...placed }),
  ]);
  const families: Family[] = ipv6 ? [4, 6] : [4];
  const site = { stack, model, group, placed, securityGroup, tiers, families };
  if (id) return { ...site, network: id, subnets: byKey(SUBNET_USES, (use) => [use, own]), routes: [] };

  // Azure gives a network no IPv6 range of its own, so it gets a unique local one.
  const local = `${`fd${sha256(prefix).slice(0, 10)}`.replace(/.{4}/g, "$&:")}:/48`;
  const body = { name: prefix, ...placed, address_space: ipv6 ? [cidr, local] : [cidr] };
  const network = stack.resource("azurerm_virtual_network", "main", body);
  const subnets = byKey(SUBNET_USES, (use, index) => [
    use,
    stack.resource("azurerm_subnet", use, {
      name: use,
      resource_group_name: placed.resource_group_name,
      virtual_network_name: network.get("name"),
      address_prefixes: [subnetRange(cidr, use), ...(ipv6 ? [nthSubnet(local, 64, index)] : [])],
    }).id,
  ]);
  const nat = stack.resource("azurerm_nat_gateway", "main", { name: prefix, ...placed });
  const routes = [
    stack.resource("azurerm_nat_gateway_public_ip_association", "main", {
      nat_gateway_id: nat.id,
      public_ip_address_id: publicAddress(site, "nat", 4).id,
    }),
    ...(["machines", "pools"] as const).map((use) =>
      stack.resource("azurerm_subnet_nat_gateway_association", use, {
        subnet_id: subnets[use],
        nat_gateway_id: nat.id,
      }),
    ),
  ];
  return { ...site, network: network.id, subnets, routes: routes.map(({ address }) => address) };
}

export function publicAddress(
  { stack, placed }: Pick<Site, "stack" | "placed">,
  name: string,
  family: Family,
): Resource {
  return stack.resource("azurerm_public_ip", `${name}_ipv${family}`, {
    name: `${name}-ipv${family}`,
    ...placed,
    sku: "Standard",
    allocation_method: "Static",
    ip_version: `IPv${family}`,
  });
}
