import { usesTokens } from "../config/boot.ts";
import type { Cluster, Network } from "../config/cluster.ts";
import type { Role } from "../config/scalars.ts";

export const PORTS = {
  bgp: 179,
  api: 6443,
  balancer: 6444,
  localApiHealth: 6445,
  etcdClient: 2379,
  etcdPeer: 2380,
  etcdMetrics: 2381,
  ciliumHealth: 4240,
  /** Every provider is set to this one. */
  vxlan: 4789,
  flannelHealth: 8081,
  prometheus: 9090,
  calicoHealth: 9099,
  ciliumOperatorHealth: 9234,
  ciliumAgentHealth: 9879,
  kubeletHealth: 10248,
  kubeProxyMetrics: 10249,
  kubelet: 10250,
  kubeProxyHealth: 10256,
  controllerManager: 10257,
  scheduler: 10259,
  metricsProxy: 10261,
  /** Not its usual one, which an exporter of the user's own may have. */
  nodeExporter: 10262,
  /** Only while `apply` copies programs and images, and it works without. */
  sharing: 10263,
  configServer: 22623,
} as const;

/** The builtin network's VXLAN ids, by the family of the machines' addresses. */
export const TUNNEL_IDS = { 4: 4184, 6: 4186 } as const;
export const BALANCER_URL = `https://127.0.0.1:${PORTS.balancer}`;
export const LOCAL_API_URL = `https://127.0.0.1:${PORTS.api}`;

export interface PortUse {
  readonly port: number;
  readonly protocol: "tcp" | "udp";
  readonly listener: string;
  /** Who connects: every machine, controllers, other etcd members, or only the machine itself. */
  readonly from: "all" | "controllers" | "etcd" | "self";
  /** Users, balancers or machines that have yet to join connect too. */
  readonly outsiders?: true;
}

/** What listens on a machine with this role. */
export function portsOf(cluster: Cluster, role: Role, runsEtcd: boolean): PortUse[] {
  const { prometheus, metricsServer } = cluster.addons;
  const ports = [
    tcp(PORTS.balancer, "the API balancer", "self"),
    tcp(PORTS.kubeletHealth, "the kubelet", "self"),
    // A pod that gathers metrics calls from the address of whichever node it is on.
    tcp(PORTS.kubelet, "the kubelet", prometheus || metricsServer ? "all" : "controllers"),
    ...networkPorts(cluster.network),
  ];
  if (prometheus) {
    ports.push(tcp(PORTS.metricsProxy, "the metrics proxy", "all"), tcp(PORTS.nodeExporter, "node exporter", "self"));
  }
  if (role === "control-plane") {
    ports.push(
      { ...tcp(PORTS.api, "kube-apiserver", "all"), outsiders: true },
      tcp(PORTS.controllerManager, "kube-controller-manager", "self"),
      tcp(PORTS.scheduler, "kube-scheduler", "self"),
    );
    if (usesTokens(cluster)) ports.push({ ...tcp(PORTS.configServer, "the config server", "all"), outsiders: true });
    if (cluster.controlPlane.vip) ports.push(tcp(PORTS.localApiHealth, "the API balancer", "self"));
  }
  if (runsEtcd) {
    ports.push(
      tcp(PORTS.etcdClient, "etcd", "controllers"),
      tcp(PORTS.etcdPeer, "etcd", "etcd"),
      tcp(PORTS.etcdMetrics, "etcd", "self"),
    );
  }
  return ports;
}

function networkPorts({ provider, encapsulation, kubeProxyReplacement }: Network): PortUse[] {
  const proxy = [PORTS.kubeProxyMetrics, PORTS.kubeProxyHealth].map((port) => tcp(port, "kube-proxy", "self"));
  const wraps = provider !== "none" && encapsulation !== "none";
  const own: Record<Network["provider"], PortUse[]> = {
    builtin: [],
    none: [],
    flannel: [tcp(PORTS.flannelHealth, "flannel", "self")],
    calico: [tcp(PORTS.calicoHealth, "Calico", "self"), ...(wraps ? [] : [tcp(PORTS.bgp, "Calico's BGP", "all")])],
    cilium: [
      tcp(PORTS.ciliumHealth, "Cilium's checks between nodes", "all"),
      tcp(PORTS.ciliumAgentHealth, "Cilium", "self"),
      tcp(PORTS.ciliumOperatorHealth, "Cilium's operator", "self"),
    ],
  };
  return [
    ...(kubeProxyReplacement ? [] : proxy),
    ...(wraps ? [{ port: PORTS.vxlan, protocol: "udp", listener: "the pod network", from: "all" } as const] : []),
    ...own[provider],
  ];
}

function tcp(port: number, listener: string, from: PortUse["from"]): PortUse {
  return { port, protocol: "tcp", listener, from };
}
