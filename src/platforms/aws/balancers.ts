import { privateZone } from "../../config/cloud.ts";
import { controllerAddresses, type Instances, type Text, type Tier } from "../cloud/model.ts";
import type { Resource } from "../cloud/stack.ts";
import { named, type Site } from "./network.ts";

export interface TargetGroup {
  readonly tier: Tier;
  readonly port: number;
  readonly arn: Text;
}

/** One network balancer carries both the API and ingress. */
export function declareBalancers(site: Site): { balancer: Resource; targetGroups: TargetGroup[] } {
  const { stack, model } = site;
  const { prefix, settings } = model;
  const balancer = stack.resource("aws_lb", "main", {
    ...named(model, prefix),
    load_balancer_type: "network",
    internal: settings.private,
    ip_address_type: settings.network.ipv6 ? "dualstack" : "ipv4",
    subnets: settings.zones.map((zone) => site.subnet(settings.private ? "pools" : "edge", zone)),
    security_groups: [site.firewall.balancer.id],
    enable_cross_zone_load_balancing: true,
    depends_on: site.routes,
  });
  const targetGroups = model.balancers.flatMap(({ name, ports, targets }) =>
    ports.map((port): TargetGroup => {
      const group = stack.resource("aws_lb_target_group", `${name}_${port}`, {
        ...named(model, `${prefix}-${port}`),
        vpc_id: site.network,
        protocol: "TCP",
        port,
        // With it, a machine that the balancer sends to itself gets no answer.
        preserve_client_ip: String(name !== "api" && !settings.private),
        deregistration_delay: 30,
        health_check: { protocol: "TCP", interval: 10, healthy_threshold: 2, unhealthy_threshold: 2 },
      });
      const arn = group.get("arn");
      stack.resource("aws_lb_listener", `${name}_${port}`, {
        load_balancer_arn: balancer.get("arn"),
        protocol: "TCP",
        port,
        default_action: [{ type: "forward", target_group_arn: arn }],
      });
      return { tier: targets, port, arn };
    }),
  );
  return { balancer, targetGroups };
}

export function declareRecords({ stack, model, network }: Site, balancer: Resource, instances: Instances): void {
  const { dns } = model.settings;
  if (model.joinsByItself) {
    const name = privateZone(model.cluster);
    const body = { ...named(model, name), vpc: [{ vpc_id: network }] };
    stack.resource("aws_route53_record", "boot", {
      zone_id: stack.resource("aws_route53_zone", "private", body).get("zone_id"),
      name: `boot.${name}`,
      type: "A",
      ttl: 30,
      records: controllerAddresses(model, instances),
    });
  }
  if (!dns) return;
  const zone = dns.id ?? stack.data("aws_route53_zone", "given", { name: dns.zone }).get("zone_id");
  for (const { name, record } of model.balancers) {
    for (const type of model.settings.network.ipv6 ? ["A", "AAAA"] : ["A"]) {
      stack.resource("aws_route53_record", `${name}_${type}`, {
        zone_id: zone,
        name: `${record}.${dns.zone}`,
        type,
        alias: {
          name: balancer.get("dns_name"),
          zone_id: balancer.get("zone_id"),
          evaluate_target_health: false,
        },
      });
    }
  }
}
