import { describe, expect, test } from "vitest";
import type { JsonObject } from "../../src/base/json.ts";
import { CLOUD_TYPES, type CloudType } from "../../src/config/platforms/index.ts";
import type { Role } from "../../src/config/scalars.ts";
import { cidrContains } from "../../src/net/cidr.ts";
import { resourceFiles } from "../../src/platforms/cloud/files.ts";
import { CLOUDS } from "../../src/platforms/clouds.ts";
import { PORTS, portsOf } from "../../src/render/ports.ts";
import { cloudFile, modelFor, type Resources, settingOf } from "../harness/cloud.ts";

/** One way in, as a cloud's own resources give it. `to` is a tier, and `from` has tiers, ranges and `balancer`. */
interface Opening {
  readonly to: string;
  readonly protocol: string;
  readonly ports: string;
  readonly from: readonly string[];
}

const all = (resources: Resources, type: string): JsonObject[] => Object.values(resources[type] ?? {});
const texts = (...values: unknown[]): string[] => values.flat().filter((value) => typeof value === "string");
/** The tier in a reference to its security group or tag. */
const tier = (reference: unknown): string =>
  /(?:group\.|tag\.|abc123-)([a-z-]+)/.exec(String(reference))?.[1] ?? String(reference);

const OPENINGS: Readonly<Record<CloudType, (resources: Resources) => Opening[]>> = {
  aws: (resources) =>
    all(resources, "aws_vpc_security_group_ingress_rule").map((rule) => ({
      to: tier(rule.security_group_id),
      protocol: String(rule.ip_protocol),
      ports: `${rule.from_port}-${rule.to_port}`,
      from: texts(rule.cidr_ipv4, rule.cidr_ipv6, rule.referenced_security_group_id).map(tier),
    })),
  azure(resources) {
    const rules = all(resources, "azurerm_network_security_rule");
    expect(rules).toContainEqual(
      expect.objectContaining({ access: "Deny", source_address_prefix: "VirtualNetwork", priority: 4096 }),
    );
    expect(new Set(rules.map(({ priority }) => priority)).size).toBe(rules.length);
    return rules
      .filter(({ access }) => access === "Allow")
      .map((rule) => ({
        to: tier(rule.destination_application_security_group_ids),
        protocol: String(rule.protocol).toLowerCase(),
        ports: String(rule.destination_port_range),
        from: texts(
          rule.source_application_security_group_ids,
          rule.source_address_prefixes,
          rule.source_address_prefix,
        ).map(tier),
      }));
  },
  gcp: (resources) =>
    all(resources, "google_compute_firewall").flatMap((rule) =>
      ((rule.allow ?? []) as JsonObject[]).map(({ protocol, ports }) => ({
        to: tier(rule.target_tags),
        protocol: String(protocol),
        ports: String(ports),
        from: texts(rule.source_tags, rule.source_ranges).map(tier),
      })),
    ),
  digitalocean(resources) {
    const walls = all(resources, "digitalocean_firewall").flatMap(({ tags, inbound_rule }) =>
      (inbound_rule as JsonObject[]).map((rule) => ({
        to: tier(tags),
        protocol: String(rule.protocol),
        ports: String(rule.port_range),
        from: rule.source_load_balancer_uids ? ["balancer"] : texts(rule.source_tags, rule.source_addresses).map(tier),
      })),
    );
    const balancers = all(resources, "digitalocean_loadbalancer").flatMap(
      ({ forwarding_rule, firewall = { allow: "0.0.0.0/0" } }) =>
        (forwarding_rule as JsonObject[]).map(({ entry_port }) => ({
          to: "balancer",
          protocol: "tcp",
          ports: String(entry_port),
          from: texts((firewall as JsonObject).allow).map((range) => range.replace("cidr:", "")),
        })),
    );
    return [...walls, ...balancers];
  },
};

const [STRANGER, OFFICE, NEIGHBOUR] = ["203.0.113.9", "192.0.2.9", "10.0.200.9"];

/** Every port of a tier that a tier or an address reaches, straight or by way of a balancer. */
async function reachOf(type: CloudType, file: JsonObject): Promise<(from: string, to: string) => string[]> {
  const { resource } = resourceFiles(CLOUDS[type], await modelFor(file))["main.tf.json"] ?? {};
  const openings = OPENINGS[type](resource as Resources);
  const direct = (from: string, to: string): string[] =>
    openings
      .filter(
        (each) =>
          each.to === to && each.from.some((one) => one === from || (one.includes("/") && cidrContains(one, from))),
      )
      .map(({ protocol, ports }) =>
        protocol === "icmp" ? protocol : `${ports.replace(/^(\d+)-\1$/, "$1")}/${protocol}`,
      );
  return (from, to) => {
    const passed = direct("balancer", to).filter((port) => direct(from, "balancer").includes(port));
    return [...new Set([...direct(from, to), ...passed])].sort();
  };
}

describe.each(CLOUD_TYPES)("on %s", (type) => {
  const dedicated = {
    machines: [
      { name: "c1", role: "control-plane" },
      { name: "e1", role: "etcd" },
    ],
  };

  test.each([
    ["builtin", {}],
    ["flannel", {}],
    ["calico", {}],
    ["cilium", dedicated],
    ["none", {}],
  ])("with %s, machines reach just the ports of the table, and can ping and share archives", async (provider, more) => {
    const file = cloudFile(type, {}, { network: { provider }, ...more });
    const [reach, { cluster }] = [await reachOf(type, file), settingOf(file).loaded];
    const etcd: Role = more === dedicated ? "etcd" : "control-plane";
    const roles = [...new Set<Role>(["control-plane", "worker", etcd])];
    for (const to of roles) {
      for (const from of roles) {
        const may = { all: true, controllers: from === "control-plane", etcd: from === etcd, self: false };
        const table = portsOf(cluster, to, to === etcd).filter((use) => may[use.from]);
        expect([from, to, reach(from, to)]).toEqual([
          from,
          to,
          [
            ...new Set(["icmp", `${PORTS.sharing}/tcp`, ...table.map(({ port, protocol }) => `${port}/${protocol}`)]),
          ].sort(),
        ]);
      }
    }
    expect(reach("worker", etcd).join()).not.toMatch(/2379|2380/);
    expect(reach("worker", "worker").includes(`${PORTS.vxlan}/udp`)).toBe(provider !== "none");
  });

  test("the internet, and the network's other tenants, reach only SSH, the API and ingress", async () => {
    const reach = await reachOf(type, cloudFile(type));
    for (const from of [STRANGER, NEIGHBOUR]) {
      expect([reach(from, "control-plane"), reach(from, "worker")]).toEqual([
        ["22/tcp", "6443/tcp"],
        ["22/tcp", "443/tcp", "80/tcp"],
      ]);
    }
  });

  test("allow narrows those, and opens more", async () => {
    const ports = [{ ports: "30000-32767", protocol: "udp", roles: "worker", from: "192.0.2.0/24" }];
    const reach = await reachOf(
      type,
      cloudFile(type, { allow: { ssh: [], api: "192.0.2.0/24", ports }, ingress: false }),
    );
    expect([reach(STRANGER, "control-plane"), reach(STRANGER, "worker")]).toEqual([[], []]);
    expect([reach(OFFICE, "control-plane"), reach(OFFICE, "worker")]).toEqual([["6443/tcp"], ["30000-32767/udp"]]);
  });

  test("a private cluster shows the internet only its bastion's SSH", async () => {
    const reach = await reachOf(type, cloudFile(type, { private: true, allow: { api: "10.0.0.0/16" } }));
    expect(["bastion", "control-plane", "worker"].map((to) => reach(STRANGER, to))).toEqual([["22/tcp"], [], []]);
    expect([reach("bastion", "control-plane"), reach(NEIGHBOUR, "control-plane")]).toEqual([["22/tcp"], ["6443/tcp"]]);
  });
});
