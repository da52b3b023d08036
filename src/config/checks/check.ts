import type { Cluster, MachineSettings } from "../cluster.ts";
import type { Path, Problem } from "../problem.ts";

/** A rule that spans several keys. It is skipped while a section that it `needs` has errors of its own. */
export interface Check {
  readonly needs: readonly (keyof Cluster)[];
  problems(cluster: Cluster): Iterable<Problem>;
}

export function conflict(path: Path, message: string, fix: string, code = "config.conflict"): Problem {
  return { code, path, message, fix };
}

/** A conflict at a key of a section that the caller knows. */
export type Finding<Key = string> = readonly [key: Key, message: string, fix: string];

export function conflictsIn(section: Path, findings: Iterable<Finding<string | Path>>): Problem[] {
  return [...findings].map(([key, message, fix]) => conflict(section.concat(key), message, fix));
}

export function warning(path: Path, message: string, fix: string): Problem {
  return { code: "config.warning", path, message, fix, warning: true };
}

/** Every place where machine settings can be written. */
export function settingsBlocks(cluster: Cluster): (readonly [Path, MachineSettings])[] {
  return [
    [["machineDefaults"], cluster.machineDefaults],
    ...Object.entries(cluster.groups).map(([name, group]) => [["groups", name], group] as const),
    ...cluster.machines.map((machine, index) => [["machines", index], machine] as const),
    ...cluster.pools.map((pool, index) => [["pools", index], pool] as const),
  ];
}

export function machineCount({ machines, pools }: Cluster, role?: string): number {
  const counts = [...machines.map((entry) => ({ ...entry, count: 1 })), ...pools];
  return counts.reduce((sum, entry) => sum + (role === undefined || entry.role === role ? entry.count : 0), 0);
}
