import { privateZone } from "../../config/cloud.ts";
import { controllerAddresses, type Instances, labelsOf, type Text, type Tier } from "../cloud/model.ts";
import type { Site } from "./network.ts";

/** An instance group. */
export interface BackEnd {
  readonly tier: Tier;
  readonly group: Text;
}

/** Passthrough balancers keep the client's address, so the firewall decides who gets in. */
export function declareBalancers(site: Site, backEnds: readonly BackEnd[]): void {
  const { stack, model } = site;
  const internal = model.settings.private;
  const load_balancing_scheme = internal ? "INTERNAL" : "EXTERNAL";
  for (const { name: key, ports, targets } of model.balancers) {
    const name = `${model.prefix}-${key}`;
    const check = stack.resource("google_compute_region_health_check", key, {
      name,
      tcp_health_check: { port: ports.at(-1) },
    });
    const service = stack.resource("google_compute_region_backend_service", key, {
      name,
      load_balancing_scheme,
      protocol: "TCP",
      network: internal ? site.network : undefined,
      health_checks: [check.id],
      backend: backEnds
        .filter(({ tier }) => tier === targets)
        .map(({ group }) => ({ group, balancing_mode: "CONNECTION" })),
    });
    stack.resource("google_compute_forwarding_rule", key, {
      name,
      load_balancing_scheme,
      ip_address: site.addresses[key],
      ip_protocol: "TCP",
      ports: ports.map(String),
      backend_service: service.id,
      ...(internal && { network: site.network, subnetwork: site.subnets.edge }),
      labels: labelsOf(model),
    });
  }
}

export function declareRecords({ stack, model, network, addresses }: Site, instances: Instances): void {
  const record = (key: string, managed_zone: Text, name: string, ttl: number, rrdatas: readonly Text[]): void =>
    void stack.resource("google_dns_record_set", key, { managed_zone, name: `${name}.`, type: "A", ttl, rrdatas });
  if (model.joinsByItself) {
    const zone = stack.resource("google_dns_managed_zone", "private", {
      name: model.prefix,
      dns_name: `${privateZone(model.cluster)}.`,
      visibility: "private",
      private_visibility_config: { networks: [{ network_url: network }] },
      labels: labelsOf(model),
    });
    record("boot", zone.get("name"), `boot.${privateZone(model.cluster)}`, 30, controllerAddresses(model, instances));
  }
  const { dns } = model.settings;
  if (!dns) return;
  for (const { name, record: own } of model.balancers) {
    record(name, dns.id ?? dns.zone.replaceAll(".", "-"), `${own}.${dns.zone}`, 300, [addresses[name]]);
  }
}
