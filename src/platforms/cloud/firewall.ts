import { sha256 } from "../../base/digest.ts";
import type { CloudWithType } from "../../config/cloud.ts";
import type { Cluster } from "../../config/cluster.ts";
import { etcdMachinesOf } from "../../config/machine.ts";
import { CLOUD_TRAITS } from "../../config/platforms/index.ts";
import type { Role } from "../../config/scalars.ts";
import { nodePortsOf } from "../../config/settings/node-ports.ts";
import { familyOf } from "../../net/address.ts";
import { PORTS, type PortUse, portsOf } from "../../render/ports.ts";
import { API_PORT, SSH_PORT } from "../ports.ts";
import { type Balancer, type Model, portsText, type Rule, type Source, type Tier } from "./model.ts";

const ROLES: readonly Role[] = ["control-plane", "etcd", "worker"];

type Unnamed = Omit<Rule, "name">;

/** Who may reach what, from the components' own table of ports. */
export function trafficOf(cluster: Cluster, cloud: CloudWithType): Pick<Model, "tiers" | "rules" | "balancers"> {
  const entries = [...cluster.machines, ...cluster.pools];
  const etcdRole = etcdMachinesOf(cluster, entries)[0]?.role;
  // Workers' rules stay when the last one leaves the file, since it has yet to be drained.
  const roles = ROLES.filter((role) => role !== "etcd" || etcdRole === role);
  const everyone = cloud.network.ipv6 ? ["0.0.0.0/0", "::/0"] : ["0.0.0.0/0"];

  const { name: record } = cluster;
  const { api = [], ingress = cloud.private ? [cloud.network.cidr] : everyone } = cloud.allow;
  const balancers: Balancer[] = [{ name: "api", ports: [API_PORT], targets: "control-plane", clients: api, record }];
  if (cloud.ingress) {
    const targets = workloadsOf(cluster);
    balancers.push({ name: "ingress", ports: [80, 443], targets, clients: ingress, record: `*.${record}` });
  }

  const senders: Record<PortUse["from"], readonly Role[]> = {
    all: roles,
    controllers: ["control-plane"],
    etcd: etcdRole ? [etcdRole] : [],
    self: [],
  };
  const network = ranges([cloud.network.cidr]);
  const nodePorts = nodePortsOf(cluster);
  const operators = ranges(cloud.allow.ssh ?? []);
  const rules: Unnamed[] = [
    ...roles.flatMap((to) =>
      portsOf(cluster, to, to === etcdRole).map(
        ({ port, protocol, from }): Unnamed => ({ to, protocol, ports: [port, port], from: tiers(senders[from]) }),
      ),
    ),
    // Preflight measures the MTU between machines with pings.
    ...roles.map((to): Unnamed => ({ to, protocol: "icmp", from: tiers(roles) })),
    ...roles.map((to) => tcp(to, SSH_PORT, cloud.private ? tiers(["bastion"]) : operators)),
    ...(cloud.private ? [tcp("bastion", SSH_PORT, operators)] : []),
    ...balancers.flatMap(({ name, ports, targets }) =>
      ports.map((port) => tcp(targets, port, { kind: "balancer", balancer: name })),
    ),
    ...cloud.allow.ports.flatMap(({ ports, protocol, roles: listeners = roles, from }) => {
      const [first = 0, last = first] = ports.split("-").map(Number);
      const source = from ? ranges(from) : tiers(roles);
      return roles
        .filter((role) => listeners.includes(role))
        .map((to): Unnamed => ({ to, protocol, ports: [first, last], from: source }));
    }),
    // The other clouds' controller managers open what their balancers need.
    ...(CLOUD_TRAITS[cloud.type].balancers === "need node ports opened" && cloud.controllerManager
      ? roles.flatMap((to) => [
          tcp(to, [nodePorts.first, nodePorts.last], network),
          tcp(to, PORTS.kubeProxyHealth, network),
        ])
      : []),
    ...roles.map((to) => tcp(to, PORTS.sharing, tiers(roles))),
  ];
  const named = new Map(rules.filter(admitsAnyone).map((rule) => [nameOf(rule), rule]));
  return {
    tiers: cloud.private ? [...roles, "bastion"] : roles,
    balancers,
    rules: [...named].map(([name, rule]) => ({ name, ...rule })),
  };
}

/** The machines that balancers send the workloads' traffic to. */
export function workloadsOf({ machines, pools }: Cluster): Role {
  const hasWorkers = [...machines, ...pools.filter(({ count }) => count > 0)].some(({ role }) => role === "worker");
  return hasWorkers ? "worker" : "control-plane";
}

function tcp(to: Tier, ports: number | Rule["ports"], from: Source): Unnamed {
  return { to, protocol: "tcp", ports: typeof ports === "number" ? [ports, ports] : ports, from };
}

function tiers(senders: readonly Tier[]): Source {
  return { kind: "tiers", tiers: senders };
}

function ranges(senders: readonly string[]): Source {
  return { kind: "ranges", ranges: senders };
}

/** Some clouds read a rule with no source as one for everyone. */
function admitsAnyone({ from }: Unnamed): boolean {
  return from.kind === "balancer" || (from.kind === "tiers" ? from.tiers : from.ranges).length > 0;
}

function nameOf({ to, protocol, ports, from }: Unnamed): string {
  return `${to}-${protocol}-${portsText(ports) ?? "all"}-${sha256(JSON.stringify(from)).slice(0, 4)}`;
}

/** For clouds whose balancers keep the client's address, and whose rules take one address family each. */
export function rangesByFamily(all: readonly string[]): (readonly [family: 4 | 6, ranges: string[]])[] {
  return ([4, 6] as const)
    .map((family) => [family, all.filter((range) => familyOf(range) === family)] as const)
    .filter(([, some]) => some.length > 0);
}

export function clientsOf({ balancers }: Model, name: Balancer["name"]): readonly string[] {
  return balancers.find((balancer) => balancer.name === name)?.clients ?? [];
}
