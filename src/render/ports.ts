import type { Cluster, Role } from "../config/cluster.ts";

export const PORTS = {
  api: 6443,
  balancer: 6444,
  localApiHealth: 6445,
  etcdClient: 2379,
  etcdPeer: 2380,
  etcdMetrics: 2381,
  vxlan: 4789,
  kubeletHealth: 10248,
  kubeProxyMetrics: 10249,
  kubelet: 10250,
  kubeProxyHealth: 10256,
  controllerManager: 10257,
  scheduler: 10259,
} as const;

export const NODE_PORTS = { first: 30000, last: 32767 } as const;
export const BALANCER_URL = `https://127.0.0.1:${PORTS.balancer}`;
export const LOCAL_API_URL = `https://127.0.0.1:${PORTS.api}`;

export interface PortUse {
  readonly port: number;
  readonly protocol: "tcp" | "udp";
  readonly listener: string;
  /** Who connects: every machine, controllers, other etcd members, or only the machine itself. */
  readonly from: "all" | "controllers" | "etcd" | "self";
}

/** What listens on a machine with this role. */
export function portsOf(cluster: Cluster, role: Role, runsEtcd: boolean): PortUse[] {
  const tcp = (port: number, listener: string, from: PortUse["from"]): PortUse => ({
    port,
    protocol: "tcp",
    listener,
    from,
  });
  const ports = [
    tcp(PORTS.balancer, "the API balancer", "self"),
    tcp(PORTS.kubeletHealth, "the kubelet", "self"),
    tcp(PORTS.kubelet, "the kubelet", "controllers"),
    tcp(PORTS.kubeProxyMetrics, "kube-proxy", "self"),
    tcp(PORTS.kubeProxyHealth, "kube-proxy", "self"),
  ];
  if (cluster.network.provider === "builtin" && cluster.network.encapsulation !== "none") {
    ports.push({ port: PORTS.vxlan, protocol: "udp", listener: "the pod network", from: "all" });
  }
  if (role === "control-plane") {
    ports.push(
      tcp(PORTS.api, "kube-apiserver", "all"),
      tcp(PORTS.controllerManager, "kube-controller-manager", "self"),
      tcp(PORTS.scheduler, "kube-scheduler", "self"),
    );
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
