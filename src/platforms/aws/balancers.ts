import { privateZone } from "../../config/cloud.ts";
import { controllerAddresses, type Model, type Outputs, type Text, type Tier } from "../cloud/model.ts";
import type { Resource, Stack } from "../cloud/stack.ts";
import type { Firewall } from "./firewall.ts";
import { type Network, tagsOf } from "./network.ts";

export interface TargetGroup {
  readonly tier: Tier;
  readonly port: number;
  readonly arn: Text;
}

/** One network balancer carries both the API and ingress. */
export function declareBalancers(
  stack: Stack,
  model: Model,
  network: Network,
  firewall: Firewall,
): { balancer: Resource; targetGroups: TargetGroup[] } {
  const { prefix, settings } = model;
  const balancer = stack.resource("aws_lb", "main", {
    name: prefix,
    load_balancer_type: "network",
    internal: settings.private,
    ip_address_type: settings.network.ipv6 ? "dualstack" : "ipv4",
    subnets: settings.zones.map((_, zone) => network.subnet(settings.private ? "pools" : "edge", zone)),
    security_groups: [firewall.balancer.id],
    enable_cross_zone_load_balancing: true,
    tags: tagsOf(model, prefix),
    depends_on: network.routes,
  });
  const targetGroups = model.balancers.flatMap(({ name, ports, targets }) =>
    ports.map((port): TargetGroup => {
      const arn = stack
        .resource("aws_lb_target_group", `${name}_${port}`, {
          name: `${prefix}-${port}`,
          vpc_id: network.id,
          protocol: "TCP",
          port,
          // With it, a machine that the balancer sends to itself gets no answer.
          preserve_client_ip: String(name !== "api" && !settings.private),
          deregistration_delay: 30,
          health_check: { protocol: "TCP", interval: 10, healthy_threshold: 2, unhealthy_threshold: 2 },
          tags: tagsOf(model, `${prefix}-${port}`),
        })
        .get("arn");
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

export function declareRecords(
  stack: Stack,
  model: Model,
  made: { readonly network: Network; readonly balancer: Resource; readonly instances: Outputs<Text>["instances"] },
): void {
  const { dns, network } = model.settings;
  if (model.joinsByItself) {
    const name = privateZone(model.cluster);
    const body = { name, vpc: [{ vpc_id: made.network.id }], tags: tagsOf(model, name) };
    stack.resource("aws_route53_record", "boot", {
      zone_id: stack.resource("aws_route53_zone", "private", body).get("zone_id"),
      name: `boot.${name}`,
      type: "A",
      ttl: 30,
      records: controllerAddresses(model, made.instances),
    });
  }
  if (!dns) return;
  const zone = dns.id ?? stack.data("aws_route53_zone", "given", { name: dns.zone }).get("zone_id");
  for (const { name, record } of model.balancers) {
    for (const type of network.ipv6 ? ["A", "AAAA"] : ["A"]) {
      stack.resource("aws_route53_record", `${name}_${type}`, {
        zone_id: zone,
        name: `${record}.${dns.zone}`,
        type,
        alias: {
          name: made.balancer.get("dns_name"),
          zone_id: made.balancer.get("zone_id"),
          evaluate_target_health: false,
        },
      });
    }
  }
}
