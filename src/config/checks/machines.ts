import { type Cluster, listOf } from "../cluster.ts";
import { poolMachineName } from "../expand.ts";
import { LIMITS } from "../limits.ts";
import { platformTraits } from "../platforms/index.ts";
import { nearest, type Path, type Problem, pathText } from "../problem.ts";
import type { OneOrTwo } from "../scalars.ts";
import { type Check, conflict, machineCount, settingsBlocks, warning } from "./check.ts";

export const machineChecks: readonly Check[] = [
  { needs: ["machines", "pools"], problems: names },
  { needs: ["machines"], problems: identities },
  { needs: ["machines", "pools", "etcd"], problems: roles },
  { needs: ["groups"], problems: groups },
  { needs: ["platform"], problems: platformFit },
];

/** etcd advises at most seven. The rest is room for replacing some. */
const MOST_ETCD_MEMBERS = 9;

/** Each value that the machines or pools give to this key, with its place. */
function usesOf(cluster: Cluster, section: "machines" | "pools", key: "name" | "address" | "mac"): [Path, string][] {
  const entries: readonly Partial<Record<typeof key, OneOrTwo>>[] = cluster[section];
  return entries.flatMap((entry, index) =>
    listOf(entry[key]).map((one): [Path, string] => [[section, index, key], one]),
  );
}

function* repeats(uses: Iterable<readonly [Path, string]>, fix: string): Iterable<Problem> {
  const firstUse = new Map<string, Path>();
  for (const [path, value] of uses) {
    const first = firstUse.get(value);
    if (first) yield conflict(path, `${value} is already taken by ${pathText(first)}`, fix, "config.duplicate");
    else firstUse.set(value, path);
  }
}

function* names(cluster: Cluster): Iterable<Problem> {
  const total = machineCount(cluster);
  if (total > LIMITS.machines) {
    const message = `make ${total} machines in all, and the limit is ${LIMITS.machines}`;
    const section = cluster.pools.length > 0 ? "pools" : "machines";
    yield conflict([section], message, "Kubernetes supports no more nodes: split the cluster.", "config.limit");
    return;
  }
  const fix = "Give each its own name. Letter case does not tell names apart.";
  const pools = new Map(cluster.pools.map((pool) => [pool.name, pool]));
  yield* repeats(usesOf(cluster, "machines", "name"), fix);
  yield* repeats(usesOf(cluster, "pools", "name"), fix);
  for (const [index, { name }] of cluster.machines.entries()) {
    const [, pool, number] = /^(.+)-([1-9]\d*)$/.exec(name) ?? [];
    if (pool !== undefined && Number(number) <= (pools.get(pool)?.count ?? 0)) {
      yield conflict(["machines", index, "name"], `${name} is already taken by pool ${pool}`, fix, "config.duplicate");
    }
  }
  for (const [index, { name, count }] of cluster.pools.entries()) {
    if (poolMachineName(name, count - 1).length > 63) {
      yield conflict(["pools", index, "name"], "makes machine names of over 63 characters", "Shorten it.");
    }
  }
}

function* identities(cluster: Cluster): Iterable<Problem> {
  const vip = listOf(cluster.controlPlane.vip).map((one) => [["controlPlane", "vip"], one] as const);
  const addresses = [...usesOf(cluster, "machines", "address"), ...vip];
  yield* repeats(addresses, "Each machine, and the VIP, needs an address of its own.");
  yield* repeats(usesOf(cluster, "machines", "mac"), "Each machine needs a MAC address of its own.");
}

function* roles(cluster: Cluster): Iterable<Problem> {
  const controllers = machineCount(cluster, "control-plane");
  const dedicated = machineCount(cluster, "etcd");
  const section = cluster.machines.length === 0 && cluster.pools.length > 0 ? "pools" : "machines";
  if (controllers === 0) {
    const fix = "Give one machine role: control-plane, or three for high availability.";
    yield conflict([section], "include no control-plane machine", fix, "config.no-controller");
  }
  if (cluster.etcd.external && dedicated > 0) {
    yield conflict(["etcd", "external"], "clashes with the machines of role etcd", "Keep one or the other.");
  }
  const members = cluster.etcd.external ? 0 : dedicated || controllers;
  if (members > MOST_ETCD_MEMBERS) {
    const message = `make ${members} etcd members, and every write would wait for more than half of them`;
    const fix =
      dedicated > 0
        ? "Use three or five."
        : "Use three or five control-plane nodes, or as many machines of role etcd beside them.";
    yield conflict([section], message, fix, "config.limit");
  } else if (members > 0 && members % 2 === 0) {
    const message = `make ${members} etcd members, which survive no more failures than ${members - 1}`;
    yield warning([section], message, "Use an odd number.");
  }
}

function* groups(cluster: Cluster): Iterable<Problem> {
  const known = new Set(Object.keys(cluster.groups));
  for (const section of ["machines", "pools"] as const) {
    for (const [index, { group }] of cluster[section].entries()) {
      if (group === undefined || known.has(group)) continue;
      const guess = nearest(group, [...known].slice(0, 100));
      const fix = guess ? `Did you mean ${guess}?` : `Add ${group} under groups.`;
      yield conflict([section, index, "group"], `${group} is not among the groups`, fix);
    }
  }
}

function* platformFit(cluster: Cluster): Iterable<Problem> {
  const { platform } = cluster;
  if (!platformTraits(platform.type).listsAddresses) return;
  if (cluster.pools.some(({ join }) => !join)) {
    const fix = "List each machine under machines, and share their settings through groups.";
    yield conflict(["pools"], `need a platform that makes machines, and ${platform.type} makes none`, fix);
  }
  for (const [index, { address }] of cluster.machines.entries()) {
    const fix = `On platform ${platform.type}, each machine needs the IP address at which the others reach it.`;
    if (address === undefined) yield conflict(["machines", index, "address"], "is missing", fix, "config.missing");
  }
  for (const [path, { ssh }] of [[["platform"], platform] as const, ...settingsBlocks(cluster)]) {
    if (ssh?.host !== undefined && path[0] !== "machines" && cluster.machines.length > 1) {
      yield conflict([...path, "ssh", "host"], "would send several machines to one host", "Set it on each machine.");
    }
  }
}
