import { BadInput } from "../../base/errors.ts";
import { joinPoolsOf } from "../../config/boot.ts";
import { cloudOf } from "../../config/cloud.ts";
import type { Cluster } from "../../config/cluster.ts";
import type { Machine } from "../../config/machine.ts";
import type { Group } from "../../platforms/cloud/model.ts";
import type { ClusterRecord } from "../../state/record.ts";
import type { Session } from "../session/types.ts";
import { joinEndpointOf } from "./pointer.ts";

/** The pools that the state has set pod ranges aside for. */
export function recordedPools({ podRanges }: ClusterRecord): string[] {
  return [...new Set(Object.keys(podRanges).flatMap((place) => /^(.+)\/\d+$/.exec(place)?.[1] ?? []))];
}

/**
 * A pool that shrinks keeps its places, since the instances that stay may hold any of them. On a cloud, one that has
 * left the file keeps its Nodes until they are drained, and one that is replaced has two `groups`.
 */
export function withRoomFor(cluster: Cluster, { podRanges }: ClusterRecord, groups: readonly Group[] = []): Cluster {
  const isInFile = (name: string): boolean => cluster.pools.some((pool) => pool.join && pool.name === name);
  const departed = new Map(groups.filter(({ pool }) => !isInFile(pool.name)).map(({ pool }) => [pool.name, pool]));
  const pools = [...cluster.pools, ...departed.values()].map((entry) => {
    const [pool] = joinPoolsOf({ pools: [entry] });
    const instances = groups.reduce((sum, group) => sum + (group.pool.name === entry.name ? group.pool.count : 0), 0);
    const places = Object.keys(podRanges).filter((place) => place.startsWith(`${entry.name}/`));
    const needed = Math.max(instances, entry.join?.max === undefined ? places.length : 0);
    return pool && needed > pool.join.max ? { ...entry, join: { ...pool.join, max: needed } } : entry;
  });
  return { ...cluster, pools };
}

function droppedPools(cluster: Cluster, record: ClusterRecord): string[] {
  const inFile = joinPoolsOf(cluster).map(({ name }) => name);
  return record.installed ? recordedPools(record).filter((name) => !inFile.includes(name)) : [];
}

/** Whichever command next writes the inventory would have such a pool's Nodes deleted. */
export function refuseDroppedPools(
  cluster: Cluster,
  record: ClusterRecord,
  allowed: readonly string[] = [],
  command = "apply",
): void {
  const refused = droppedPools(cluster, record).filter((name) => !allowed.some((each) => each.toLowerCase() === name));
  if (refused.length === 0) return;
  const flags = refused.map((name) => `--allow-remove ${name}`).join(" ");
  const message = `the file no longer has the pool ${refused.join(", ")}, whose instances would be removed`;
  throw new BadInput("apply.removal-not-allowed", message, {
    fix: `If that is meant, run \`bootkeel ${command} ${flags}\`. If not, put it back in the file as it was.`,
  });
}

/** What a plan does to pools whose instances the user starts. On a cloud, `apply` sees to all of this. */
export function poolWarnings({ loaded, state }: Session, machines: readonly Machine[]): string[] {
  const { record } = state;
  if (cloudOf(loaded.cluster) || !record.installed) return [];
  const warnings = droppedPools(loaded.cluster, record).map(
    (name) => `The pool ${name} has left the file, and its Nodes are deleted undrained. Drain them first.`,
  );
  // Whichever controller is first, the user data names that one, and it works for as long as that is a controller.
  const before = joinEndpointOf({ loaded, machines: record.machines });
  if (machines.some((each) => joinEndpointOf({ loaded, machines: [each] }) === before)) return warnings;
  const stale = joinPoolsOf(loaded.cluster).map(
    ({ name }) =>
      `The user data of ${name} may lead to ${before}, which goes. Run \`bootkeel token create ${name}\` again.`,
  );
  return [...warnings, ...stale];
}
