// The one table of versions: the cluster file is checked against it, and releases are made from it.
import type { CloudType } from "./platforms/index.ts";

export const COMPONENT_NAMES = [
  "etcd",
  "coredns",
  "pause",
  "containerd",
  "runc",
  "cni",
  "node",
  "haproxy",
  "keepalived",
  "busybox",
] as const;
export type ComponentName = (typeof COMPONENT_NAMES)[number];
/** The versions that go with one Kubernetes version, with no `v`. */
export type Components = Readonly<Record<ComponentName, string>>;

export interface Series {
  /** The newest patch known to this Bootkeel, for when the source cannot be asked. */
  readonly newest: string;
  /** The patch that conda-forge is known to have. */
  readonly packaged?: string;
  /** The last day of upstream's support, as `YYYY-MM-DD`. */
  readonly endOfLife: string;
  readonly upstream: Components;
}

const SHARED = {
  containerd: "2.3.4",
  runc: "1.4.3",
  cni: "1.9.1",
  node: "22.22.3",
  haproxy: "3.2.22",
  keepalived: "2.3.3",
  busybox: "1.37.0",
};

/** kubeadm's pairings of minor versions, with patches of etcd from which its next minor is safe to reach. */
export const SERIES: Readonly<Record<string, Series>> = {
  "1.32": {
    newest: "1.32.13",
    packaged: "1.32.3",
    endOfLife: "2026-02-28",
    upstream: { ...SHARED, etcd: "3.5.33", coredns: "1.11.3", pause: "3.10" },
  },
  "1.33": {
    newest: "1.33.13",
    packaged: "1.33.4",
    endOfLife: "2026-06-28",
    upstream: { ...SHARED, etcd: "3.5.33", coredns: "1.12.0", pause: "3.10" },
  },
  "1.34": {
    newest: "1.34.11",
    packaged: "1.34.3",
    endOfLife: "2026-10-27",
    upstream: { ...SHARED, etcd: "3.6.16", coredns: "1.12.1", pause: "3.10.1" },
  },
  "1.35": {
    newest: "1.35.8",
    endOfLife: "2027-02-28",
    upstream: { ...SHARED, etcd: "3.6.16", coredns: "1.13.1", pause: "3.10.1" },
  },
  "1.36": {
    newest: "1.36.4",
    endOfLife: "2027-06-28",
    upstream: { ...SHARED, etcd: "3.6.16", coredns: "1.14.2", pause: "3.10.2" },
  },
  "1.37": {
    newest: "1.37.3",
    endOfLife: "2027-10-28",
    upstream: { ...SHARED, etcd: "3.7.1", coredns: "1.14.7", pause: "3.10.2" },
  },
};

/** What `init` writes where the source is `upstream`. A file that names no version must keep the one that it had. */
export const STARTING_VERSION = "1.36";

/** What Debian 13 and conda-forge carry, for every Kubernetes version. `pause` is catatonit. */
export const PACKAGED: Components = {
  etcd: "3.5.16",
  coredns: "1.8.4",
  pause: "0.2.1",
  containerd: "1.7.24",
  runc: "1.1.15",
  cni: "1.1.1",
  node: "22.22.3",
  haproxy: "3.0.11",
  keepalived: "2.3.3",
  busybox: "1.37.0",
};

/** Images that do not follow the version of Kubernetes. */
export const IMAGES = {
  traefik: "docker.io/library/traefik:v3.7.9",
  prometheus: "quay.io/prometheus/prometheus:v3.5.0",
  nodeExporter: "quay.io/prometheus/node-exporter:v1.10.2",
  /** It has the Prometheus data source built in. From 13.2 that is a plugin, which updates itself from the internet. */
  grafana: "docker.io/grafana/grafana:12.4.15",
  stateMetrics: "registry.k8s.io/kube-state-metrics/kube-state-metrics:v2.19.1",
  /** 0.9 needs Kubernetes 1.34. */
  metricsServer: "registry.k8s.io/metrics-server/metrics-server:v0.8.1",
  console: "ghcr.io/headlamp-k8s/headlamp:v0.46.0",
};

/** What a sandbox's hosts and Docker's nodes are made from. */
export const DEBIAN_IMAGE = { name: "docker.io/library/debian", tag: "13" };

export const CILIUM_CHART = { repo: "https://helm.cilium.io", name: "cilium", version: "1.20.1" };

/** By the first minor version of Kubernetes that each is for. None may be newer than the API server. */
type ByMinor = Readonly<Record<number, string>>;

export function newestFor(byMinor: ByMinor, kubernetes: string): string {
  const [minor, images] = [Number(kubernetes.split(".")[1]), Object.entries(byMinor)];
  return String((images.findLast(([first]) => Number(first) <= minor) ?? images[0])?.[1]);
}

const AWS = "registry.k8s.io/provider-aws/cloud-controller-manager";
const AZURE = "kubernetes/azure-cloud-controller-manager";
const GCP = "registry.k8s.io/cloud-provider-gcp/cloud-controller-manager";

export const CLOUD_MANAGERS: Readonly<Record<CloudType, ByMinor>> = {
  aws: {
    32: `${AWS}:v1.32.0`,
    33: `${AWS}:v1.33.0`,
    34: `${AWS}:v1.34.0`,
    35: `${AWS}:v1.35.0`,
    36: `${AWS}:v1.36.1`,
    37: `${AWS}:v1.37.0`,
  },
  azure: {
    32: `mcr.microsoft.com/oss/${AZURE}:v1.32.8`,
    33: `mcr.microsoft.com/oss/${AZURE}:v1.33.3`,
    34: `mcr.microsoft.com/oss/v2/${AZURE}:v1.34.3`,
    35: `mcr.microsoft.com/oss/v2/${AZURE}:v1.35.9`,
    36: `mcr.microsoft.com/oss/v2/${AZURE}:v1.36.7`,
    37: `mcr.microsoft.com/oss/v2/${AZURE}:v1.37.0`,
  },
  // Later images of v32 do not have the manager as their entry point.
  gcp: { 32: `${GCP}:v32.2.2`, 33: `${GCP}:v33.1.1`, 35: `${GCP}:v35.0.0`, 37: `${GCP}:v37.0.1` },
  // Its versions do not follow those of Kubernetes.
  digitalocean: { 32: "docker.io/digitalocean/digitalocean-cloud-controller-manager:v0.1.68" },
};

const AUTOSCALER = "registry.k8s.io/autoscaling/cluster-autoscaler";

export const AUTOSCALERS: ByMinor = {
  32: `${AUTOSCALER}:v1.32.0`,
  33: `${AUTOSCALER}:v1.33.0`,
  34: `${AUTOSCALER}:v1.34.0`,
  35: `${AUTOSCALER}:v1.35.0`,
  36: `${AUTOSCALER}:v1.36.1`,
};

export const DISK_DRIVERS: Readonly<Record<CloudType, string>> = {
  aws: "public.ecr.aws/ebs-csi-driver/aws-ebs-csi-driver:v1.64.0",
  azure: "mcr.microsoft.com/oss/v2/kubernetes-csi/azuredisk-csi:v1.34.5",
  gcp: "registry.k8s.io/cloud-provider-gcp/gcp-compute-persistent-disk-csi-driver:v1.26.0",
  digitalocean: "docker.io/digitalocean/do-csi-plugin:v4.16.0",
};

export const CSI_SIDECARS = {
  provisioner: "v6.1.0",
  attacher: "v4.10.0",
  resizer: "v2.0.0",
  "node-driver-registrar": "v2.15.0",
};
