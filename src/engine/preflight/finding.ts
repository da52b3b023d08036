import type { Cluster } from "../../config/cluster.ts";
import type { Machine } from "../../config/machine.ts";
import type { Release } from "../../release/release.ts";

/** What `preflight.waive` takes. A failure's error code is `preflight.<name>`. */
export const CHECK_NAMES = [
  "os",
  "architecture",
  "kernel",
  "nftables",
  "cgroups",
  "inotify",
  "tools",
  "libraries",
  "memory",
  "disk",
  "noexec",
  "selinux",
  "etcd-mount",
  "clock",
  "machine-id",
  "hostname",
  "address",
  "ranges",
  "ports",
  "resolver",
  "remains",
  "cni",
  "containerd",
  "reach",
  "path-mtu",
] as const;
export type CheckName = (typeof CHECK_NAMES)[number];

export interface Finding {
  readonly check: CheckName;
  readonly machine: Machine;
  readonly problem: string;
  readonly fix: string;
  readonly evidence?: readonly string[];
  /** Worth knowing, but no reason to stop. */
  readonly warning?: boolean;
}

/** What the machines are judged against. */
export interface Expectations {
  readonly cluster: Cluster;
  readonly release: Release;
  readonly sharesKernel: boolean;
  readonly machines: readonly Machine[];
  /** The names of the machines that run etcd. */
  readonly etcdMembers: ReadonlySet<string>;
  /** The cluster already runs on them, so its own processes, files and ranges are no conflict. */
  readonly adopts?: boolean;
}
