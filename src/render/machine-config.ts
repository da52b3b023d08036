import type { Secret } from "../base/secret.ts";
import type { Cluster } from "../config/cluster.ts";
import type { UserValues } from "../config/loaded.ts";
import type { Machine } from "../config/machine.ts";
import type { KubeObject } from "../kube/objects.ts";
import type { Credentials } from "../pki/credentials.ts";
import type { ImageName, ProgramName, Release } from "../release/release.ts";
import type { BootInput } from "./boot/setup.ts";
import type { StockItem } from "./boot/stock.ts";
import type { OperatorInput } from "./operator/brief.ts";

export interface RenderInput {
  readonly cluster: Cluster;
  readonly values: UserValues;
  readonly machines: readonly Machine[];
  readonly release: Release;
  readonly credentials: Credentials;
  /** By machine name, primary family first. */
  readonly podRanges: Readonly<Record<string, readonly string[]>>;
  /** The smallest MTU between machines. */
  readonly linkMtu: number;
  readonly sharesKernel: boolean;
  /** The agent's bundled JavaScript. */
  readonly agentCode: string;
  /** The lock file, for scheduled backups. */
  readonly lockText?: string;
  readonly boot?: BootInput;
  readonly operator?: OperatorInput;
}

export interface MachineFile {
  readonly path: string;
  readonly content: string | Secret;
  readonly mode: number;
  /** A change to it restarts nothing: the component reads it only once, or is told by `reload`. */
  readonly passive?: boolean;
  /** Files that the component made for itself, and that would hide a new version of this one. */
  readonly supersedes?: readonly string[];
}

/** In the order in which they start on a machine. */
export const COMPONENT_NAMES = [
  "host",
  "files",
  "containerd",
  "kubelet",
  "balancer",
  "etcd",
  "kube-apiserver",
  "kube-controller-manager",
  "kube-scheduler",
  "keepalived",
  "agent",
  "operator",
] as const;
export type ComponentName = (typeof COMPONENT_NAMES)[number];

/**
 * Every component's main process has `BOOTKEEL_CONFIG=<name>:<revision>` in its environment, so the machine
 * itself shows which configuration is running.
 */
export const REVISION_VARIABLE = "BOOTKEEL_CONFIG";

export type Runtime =
  /** `oneshot` units stay active after their script ends, and have no process. */
  | { readonly kind: "unit"; readonly unit: string; readonly oneshot?: boolean }
  | { readonly kind: "staticPod"; readonly manifest: string; readonly command: readonly string[] }
  | { readonly kind: "files" };

/** What is written and restarted together. A file that several components read is listed by each. */
export interface Component {
  readonly name: ComponentName;
  /** With its unit or manifest last. */
  readonly files: readonly MachineFile[];
  readonly runtime: Runtime;
  /** A digest of everything that needs a restart to take effect. */
  readonly revision: string;
  /** A signal that makes the main process read its passive files again. */
  readonly reload?: "USR2" | "HUP";
  readonly programs: readonly ProgramName[];
  readonly images: readonly ImageName[];
}

export interface MachineConfig {
  readonly machine: Machine;
  readonly components: readonly Component[];
  /** What it keeps for workers that join by themselves. */
  readonly stock?: readonly StockItem[];
}

export interface Manifest {
  /** A file name without its number or ending, such as `coredns`. */
  readonly name: string;
  readonly objects: readonly KubeObject[];
}
