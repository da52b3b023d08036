import type { Machine } from "../../config/machine.ts";
import { collectionPath } from "../../kube/paths.ts";

// The names on which render, the planner, the release operator and the node controller agree.

export const GROUP = "bootkeel.io";
export const API_VERSION = `${GROUP}/v1`;

export const CLUSTER_VERSION = { apiVersion: API_VERSION, kind: "ClusterVersion", metadata: { name: "cluster" } };
export const CLUSTER_COMPONENTS = collectionPath(API_VERSION, "ClusterComponent");
export const MACHINE_POOLS = collectionPath(API_VERSION, "MachinePool");
export const MACHINE_CONFIGS = collectionPath(API_VERSION, "MachineConfig");

/** Holds a digest of what was last applied. Only an operator that renders the same may lead. */
export const STAMP = {
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name: "bootkeel-operator", namespace: "kube-system" },
};
export const STAMP_KEY = "stamp";

export const OPERATOR_PATHS = {
  code: "/opt/bootkeel/operator.js",
  /** Controllers only: see `SavedInput`. */
  savedInput: "/etc/bootkeel/operator.json",
  /** The machine's hooks, which the cluster's objects leave out. */
  hooks: "/etc/bootkeel/hooks.json",
  downloads: "/var/lib/bootkeel/downloads",
  backups: "/var/lib/bootkeel/before-update",
} as const;

/** Carries out one order as root. It is a unit of its own because the agent may not, and may be what it restarts. */
export const NODE_UNIT = "bootkeel-node.service";

/** A pool of the file, or else the machines of one role and group. Kinds differ in their number of dots. */
export function poolNameOf(machine: Pick<Machine, "role" | "pool" | "group">): string {
  if (machine.pool) return `${machine.role}.pool.${machine.pool}`;
  return machine.group ? `${machine.role}.${machine.group}` : machine.role;
}
