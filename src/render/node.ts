import type { JsonObject } from "../base/json.ts";
import type { Machine } from "../config/machine.ts";
import type { Context } from "./context.ts";

export function roleLabel(role: Machine["role"]): string {
  return `node-role.kubernetes.io/${role}`;
}

export function labelsOf(machine: Machine): Record<string, string> {
  return { [roleLabel(machine.role)]: "", ...machine.settings.labels };
}

/** Controllers take workloads only in a cluster with no workers. */
export function taintsOf({ hasWorkers }: Context, { role, settings }: Machine): string[] {
  const reserved = role === "etcd" || (role === "control-plane" && hasWorkers);
  return [...new Set([...(reserved ? [`${roleLabel(role)}:NoSchedule`] : []), ...(settings.taints ?? [])])];
}

export function taintObject(taint: string): JsonObject {
  const [pair = "", effect] = taint.split(":");
  const [key, value] = pair.split("=");
  return { key, value, effect };
}
