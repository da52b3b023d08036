import { privateZone } from "../../config/cloud.ts";
import type { Family } from "../../net/address.ts";
import { type Balancer, controllerAddresses, type Instances, type Text } from "../cloud/model.ts";
import { publicAddress, type Site } from "./network.ts";

/** The way through the balancer for one family. */
export interface Listener {
  readonly key: string;
  readonly balancer: Balancer;
  readonly family: Family;
  readonly address: Text;
  /** The ID of its back-end pool. */
  readonly pool: Text;
}

/** One balancer with one address of each family carries both the API and ingress. */
export function declareBalancers(site: Site): Listener[] {
  const { stack, model, placed, families } = site;
  const open = families.map((family) => (model.settings.private ? undefined : publicAddress(site, "balancer", family)));
  const lb = stack.resource("azurerm_lb", "main", {
    name: "bootkeel",
    ...placed,
    sku: "Standard",
    frontend_ip_configuration: families.map((family, index) => ({
      name: `ipv${family}`,
      ...(open[index]
        ? { public_ip_address_id: open[index].id }
        : {
            subnet_id: site.subnets.edge,
            private_ip_address_allocation: "Dynamic",
            private_ip_address_version: `IPv${family}`,
          }),
    })),
  });
  return model.balancers.flatMap((balancer) => {
    const probes = balancer.ports.map((port) => {
      const body = { name: `tcp-${port}`, loadbalancer_id: lb.id, protocol: "Tcp", port, interval_in_seconds: 5 };
      return { port, probe: stack.resource("azurerm_lb_probe", body.name, body) };
    });
    return families.map((family, index) => {
      const key = `${balancer.name}-ipv${family}`;
      const pool = stack.resource("azurerm_lb_backend_address_pool", key, { name: key, loadbalancer_id: lb.id });
      for (const { port, probe } of probes) {
        stack.resource("azurerm_lb_rule", `${key}-${port}`, {
          name: `${key}-${port}`,
          loadbalancer_id: lb.id,
          frontend_ip_configuration_name: `ipv${family}`,
          protocol: "Tcp",
          frontend_port: port,
          backend_port: port,
          backend_address_pool_ids: [pool.id],
          probe_id: probe.id,
          // IPv4 leaves through the NAT gateway.
          disable_outbound_snat: family === 4,
        });
      }
      const address =
        open[index]?.get("ip_address") ?? lb.get(`frontend_ip_configuration[${index}].private_ip_address`);
      return { key, balancer, family, address, pool: pool.id };
    });
  });
}

export function declareRecords(site: Site, listeners: readonly Listener[], instances: Instances): void {
  const { stack, model } = site;
  const { resource_group_name, tags } = site.placed;
  if (model.joinsByItself) {
    const zone = stack.resource("azurerm_private_dns_zone", "main", {
      name: privateZone(model.cluster),
      resource_group_name,
      tags,
    });
    stack.resource("azurerm_private_dns_zone_virtual_network_link", "main", {
      name: model.prefix,
      resource_group_name,
      private_dns_zone_name: zone.get("name"),
      virtual_network_id: site.network,
    });
    const records = controllerAddresses(model, instances);
    stack.resource("azurerm_private_dns_a_record", "boot", {
      name: "boot",
      resource_group_name,
      zone_name: zone.get("name"),
      ttl: 30,
      records,
    });
  }
  const { dns } = model.settings;
  if (!dns) return;
  const zone = stack.data("azurerm_dns_zone", "given", { name: dns.zone, resource_group_name: dns.id });
  for (const { balancer, family, address } of listeners) {
    stack.resource(family === 4 ? "azurerm_dns_a_record" : "azurerm_dns_aaaa_record", balancer.name, {
      name: balancer.record,
      resource_group_name: zone.get("resource_group_name"),
      zone_name: dns.zone,
      ttl: 300,
      records: [address],
      tags,
    });
  }
}
