import { isJsonObject, type JsonObject } from "../base/json.ts";
import { familyOf } from "../net/address.ts";
import { type Cluster, listOf, type MachineSettings, type PoolEntry, podFamilies } from "./cluster.ts";
import type { DeclaredMachine } from "./machine.ts";

/** The file's machines in order, then each pool's. */
export function declaredMachines(cluster: Cluster): DeclaredMachine[] {
  const [primary] = podFamilies(cluster.network);
  const named = cluster.machines.map(({ name, role, address, group, mac: _, ...own }): DeclaredMachine => {
    const addresses = listOf(address).toSorted(
      (a, b) => Number(familyOf(b) === primary) - Number(familyOf(a) === primary),
    );
    return { name, role, addresses, ...(group && { group }), settings: settingsOf(cluster, group, own) };
  });
  const pooled = cluster.pools.flatMap((entry) => {
    const { name: pool, role, count, group, join } = entry;
    if (join) return [];
    const shared = { role, addresses: [], ...(group && { group }), pool, settings: poolSettings(cluster, entry) };
    return Array.from({ length: count }, (_, index) => ({ name: poolMachineName(pool, index), ...shared }));
  });
  return [...named, ...pooled];
}

export function poolSettings(cluster: Cluster, pool: PoolEntry): MachineSettings {
  const { name: _name, role: _role, count: _count, min: _min, max: _max, join: _join, group, ...own } = pool;
  return settingsOf(cluster, group, own);
}

export function poolMachineName(pool: string, index: number): string {
  return `${pool}-${index + 1}`;
}

function settingsOf(cluster: Cluster, group: string | undefined, own: MachineSettings): MachineSettings {
  const fromPlatform = cluster.platform.ssh ? { ssh: cluster.platform.ssh } : {};
  const fromGroup = group === undefined ? {} : (cluster.groups[group] ?? {});
  return [cluster.machineDefaults, fromGroup, own].reduce(mergeSettings, fromPlatform);
}

/** Mappings merge and lists add up; a taint or file given again replaces the earlier one. */
function mergeSettings(base: MachineSettings, over: MachineSettings): MachineSettings {
  const merged: MachineSettings = overlay(base as JsonObject, over as JsonObject);
  return {
    ...merged,
    ...(merged.ssh && { ssh: { ...base.ssh, ...over.ssh } }),
    ...(merged.taints && { taints: union(base.taints, over.taints, (taint) => taint.replace(/=[^:]*/, "")) }),
    ...(merged.files && { files: union(base.files, over.files, (file) => file.path) }),
    ...(merged.snippets && { snippets: union(base.snippets, over.snippets, (each) => JSON.stringify(each)) }),
    ...(merged.trustedCAs && { trustedCAs: union(base.trustedCAs, over.trustedCAs, (ca) => JSON.stringify(ca)) }),
  };
}

/** Unlike `mergeJson` it keeps `null`, which has yet to delete a field of the kubelet's or containerd's settings. */
export function overlay(base: JsonObject, over: JsonObject): JsonObject {
  const merged = Object.entries(over).map(([key, value]) => {
    const below = Object.hasOwn(base, key) ? base[key] : undefined;
    return [key, isJsonObject(below) && isJsonObject(value) ? overlay(below, value) : value];
  });
  return { ...base, ...Object.fromEntries(merged) };
}

function union<T>(base: readonly T[] | undefined, over: readonly T[] | undefined, key: (item: T) => string): T[] {
  return [...new Map([...(base ?? []), ...(over ?? [])].map((item) => [key(item), item])).values()];
}
