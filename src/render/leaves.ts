import { type Cluster, listOf } from "../config/cluster.ts";
import { controllersOf, etcdMachinesOf, type Machine } from "../config/machine.ts";
import { splitHostPort } from "../net/address.ts";
import { nthAddress } from "../net/cidr.ts";
import type { LeafRequest } from "../pki/credentials.ts";
import { addonLeaves } from "./addons/index.ts";
import { clientLeaf, serverLeaf } from "./components/component.ts";
import type { RenderInput } from "./input.ts";
import { configServerLeaves } from "./join/role.ts";

/** The users and groups that certificates name and RBAC binds. */
export const SUBJECTS = {
  installer: "bootkeel:installer",
  agents: "bootkeel:agents",
  approver: "bootkeel:approver",
  nodes: "bootkeel:nodes",
  kubeletClient: "kube-apiserver-kubelet-client",
  frontProxy: "front-proxy-client",
} as const;

export function agentUser(machine: string): string {
  return `bootkeel:agent:${machine}`;
}

const LOOPBACK = ["localhost", "127.0.0.1", "::1"];

/** Every certificate that the cluster needs. None of a machine's depends on which other machines there are. */
export function leafRequests(input: Pick<RenderInput, "cluster" | "machines"> & { adminUser: string }): LeafRequest[] {
  const { cluster, machines, adminUser } = input;
  const members = etcdMachinesOf(cluster, machines);
  return [
    clientLeaf("admin", "kubernetes", adminUser),
    clientLeaf("installer", "kubernetes", SUBJECTS.installer),
    ...(members.length > 0 ? [clientLeaf("etcd-healthcheck-client", "etcd", "kube-etcd-healthcheck-client")] : []),
    ...members.flatMap(etcdLeaves),
    ...addonLeaves(cluster, machines),
    ...controllersOf(machines).flatMap((machine) => controllerLeaves(cluster, machine)),
    ...machines.flatMap(({ name }) => [
      clientLeaf(`kubelet/${name}`, "kubernetes", `system:node:${name}`, "system:nodes"),
      clientLeaf(`agent/${name}`, "kubernetes", agentUser(name), SUBJECTS.agents),
    ]),
  ];
}

function etcdLeaves({ name, addresses }: Machine): LeafRequest[] {
  // The server's certificate is also a client's, to etcd's own JSON gateway.
  return ["etcd-server", "etcd-peer"].map((what) => ({
    ...serverLeaf(`${what}/${name}`, "etcd", name, [name, ...addresses, ...LOOPBACK]),
    usages: ["server", "client"],
  }));
}

function controllerLeaves(cluster: Cluster, machine: Machine): LeafRequest[] {
  const { name } = machine;
  return [
    serverLeaf(`apiserver/${name}`, "kubernetes", "kube-apiserver", apiNames(cluster, machine)),
    clientLeaf(`apiserver-kubelet-client/${name}`, "kubernetes", SUBJECTS.kubeletClient),
    ...(cluster.etcd.external
      ? []
      : [clientLeaf(`apiserver-etcd-client/${name}`, "etcd", "kube-apiserver-etcd-client")]),
    clientLeaf(`front-proxy-client/${name}`, "front-proxy", SUBJECTS.frontProxy),
    ...["controller-manager", "scheduler"].flatMap((what) => [
      clientLeaf(`${what}/${name}`, "kubernetes", `system:kube-${what}`),
      serverLeaf(`${what}-serving/${name}`, "service-serving", `kube-${what}`, [...machine.addresses, ...LOOPBACK]),
    ]),
    clientLeaf(`approver/${name}`, "kubernetes", SUBJECTS.approver),
    clientLeaf(`nodes/${name}`, "kubernetes", SUBJECTS.nodes),
    ...configServerLeaves(cluster, machine),
  ];
}

function apiNames({ controlPlane, network }: Cluster, machine: Machine): string[] {
  const { endpoint, vip, sans } = controlPlane;
  return [
    machine.name,
    ...machine.addresses,
    ...LOOPBACK,
    ...(endpoint ? [splitHostPort(endpoint).host] : []),
    ...(vip ? [vip] : []),
    ...sans,
    "kubernetes",
    "kubernetes.default",
    "kubernetes.default.svc",
    `kubernetes.default.svc.${network.clusterDomain}`,
    ...listOf(network.serviceCIDR).map((range) => nthAddress(range, 1)),
  ];
}
