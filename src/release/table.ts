import { BootkeelError } from "../base/errors.ts";
import type { Capabilities } from "./release.ts";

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

/** kubeadm's pairings, except that etcd 3.5 is at least 3.5.26, the first from which 3.6 is safe to reach. */
export const SERIES: Readonly<Record<string, Series>> = {
  "1.32": {
    newest: "1.32.13",
    packaged: "1.32.3",
    upstream: { ...SHARED, etcd: "3.5.26", coredns: "1.11.3", pause: "3.10" },
  },
  "1.33": {
    newest: "1.33.13",
    packaged: "1.33.4",
    upstream: { ...SHARED, etcd: "3.5.26", coredns: "1.12.0", pause: "3.10" },
  },
  "1.34": {
    newest: "1.34.11",
    packaged: "1.34.3",
    upstream: { ...SHARED, etcd: "3.6.5", coredns: "1.12.1", pause: "3.10.1" },
  },
  "1.35": { newest: "1.35.8", upstream: { ...SHARED, etcd: "3.6.6", coredns: "1.13.1", pause: "3.10.1" } },
  "1.36": { newest: "1.36.4", upstream: { ...SHARED, etcd: "3.6.8", coredns: "1.14.2", pause: "3.10.2" } },
  "1.37": { newest: "1.37.0", upstream: { ...SHARED, etcd: "3.7.1", coredns: "1.14.7", pause: "3.10.2" } },
};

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

/** `1.34` for `1.34.3`. */
export function minorOf(version: string): string {
  return version.split(".").slice(0, 2).join(".");
}

export function isExact(version: string): boolean {
  return version !== minorOf(version);
}

export function compareVersions(left: string, right: string): number {
  return left.localeCompare(right, "en", { numeric: true });
}

export function seriesOf(version: string): Series {
  const series = /^\d+\.\d+(\.\d+)?$/.test(version) ? SERIES[minorOf(version)] : undefined;
  if (series) return series;
  const minors = Object.keys(SERIES);
  throw new BootkeelError("release.unsupported-version", `Kubernetes ${version} is not in Bootkeel's release table`, {
    fix: `Choose a version from ${minors[0]} to ${minors.at(-1)}.`,
    badInput: true,
  });
}

/** Derived from the versions in use, so that a lock file's pins and the rendered configuration always agree. */
export function capabilitiesOf(kubernetes: string, components: Components): Capabilities {
  const since = (version: string, first: string): boolean => compareVersions(version, first) >= 0;
  return {
    authenticationConfigVersion: since(kubernetes, "1.34")
      ? "apiserver.config.k8s.io/v1"
      : "apiserver.config.k8s.io/v1beta1",
    refusesCgroupV1: since(kubernetes, "1.35"),
    containerdConfigVersion: since(components.containerd, "2.0") ? 3 : 2,
    corednsCacheDisable: since(components.coredns, "1.9.4"),
    etcdProbeEndpoints: since(components.etcd, "3.5.11"),
    etcdFeatureGates: since(components.etcd, "3.6"),
  };
}
