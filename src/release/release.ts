import type { Task } from "../base/events.ts";

export const ARCHITECTURES = ["amd64", "arm64"] as const;
export type Arch = (typeof ARCHITECTURES)[number];

/**
 * What is unpacked on machines. Each folder holds its executables in `bin/`: `containerd` has containerd, ctr,
 * the runc shim and runc; `cni` the reference plugins; `etcd-tools` etcdctl and etcdutl; `node` the agent's runtime.
 */
export const PROGRAM_NAMES = ["kubelet", "kubectl", "containerd", "cni", "etcd-tools", "node"] as const;
export type ProgramName = (typeof PROGRAM_NAMES)[number];

/** `probe` is BusyBox, for `check`. */
export const IMAGE_NAMES = [
  "etcd",
  "kube-apiserver",
  "kube-controller-manager",
  "kube-scheduler",
  "kube-proxy",
  "coredns",
  "pause",
  "haproxy",
  "keepalived",
  "probe",
] as const;
export type ImageName = (typeof IMAGE_NAMES)[number];

export interface Program {
  readonly version: string;
  /** Where it lives on a machine: `/opt/bootkeel/<name>/<version>-<origin>`. Versions sit side by side. */
  readonly directory: string;
}

export interface Image {
  readonly version: string;
  /** For a pod's `image`. */
  readonly reference: string;
  /** The name that containerd lists once the archive is imported, and finds `reference` by. */
  readonly storeName: string;
  /** The main program's path in the image. */
  readonly executable: string;
}

/** Differences between versions, by name, so that no other code compares versions. */
export interface Capabilities {
  /** The `apiVersion` of the API server's AuthenticationConfiguration. */
  readonly authenticationConfigVersion: "apiserver.config.k8s.io/v1beta1" | "apiserver.config.k8s.io/v1";
  /** The kubelet refuses cgroup v1 unless `failCgroupV1` is false. */
  readonly refusesCgroupV1: boolean;
  readonly containerdConfigVersion: 2 | 3;
  /** CoreDNS knows the cache plugin's `disable`. */
  readonly corednsCacheDisable: boolean;
  /** etcd serves `/livez` and `/readyz`. */
  readonly etcdProbeEndpoints: boolean;
  /** etcd takes `--feature-gates` in place of its `--experimental-*` flags. */
  readonly etcdFeatureGates: boolean;
}

/** Everything about one Kubernetes version that can be known offline, from the table and the lock file. */
export interface Release {
  /** Such as `1.34.3`. */
  readonly kubernetes: string;
  /** Where the bytes come from. A bundle has the origin that it was made from. */
  readonly origin: "upstream" | "packages";
  readonly capabilities: Capabilities;
  readonly programs: Readonly<Record<ProgramName, Program>>;
  readonly images: Readonly<Record<ImageName, Image>>;
}

/** A verified file in the local cache. */
export interface Blob {
  readonly path: string;
  readonly sha256: string;
  readonly size: number;
}

/** Fetches or builds a release's parts on demand. What is cached costs no network and no rehashing. */
export interface ArtifactSource {
  /** An uncompressed tar of the program's folder. */
  program(name: ProgramName, arch: Arch, task: Task): Promise<Blob>;
  /** An OCI archive for `ctr images import`. */
  image(name: ImageName, arch: Arch, task: Task): Promise<Blob>;
}
