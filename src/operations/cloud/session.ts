import { joinPoolsOf } from "../../config/boot.ts";
import { withJoinEndpoint } from "../../config/cloud-defaults.ts";
import type { Cluster } from "../../config/cluster.ts";
import { declaredMachines } from "../../config/expand.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import { controllersOf } from "../../config/machine.ts";
import type { Infrastructure } from "../../platforms/cloud/infrastructure.ts";
import type { Group } from "../../platforms/cloud/model.ts";
import type { ClusterRecord } from "../../state/record.ts";
import type { Session } from "../session.ts";

export interface CloudSession extends Session {
  readonly infrastructure: Infrastructure;
}

export function onCloud(session: Session): CloudSession | undefined {
  const { infrastructure } = session.platform;
  return infrastructure && { ...session, infrastructure };
}

/** The cluster file with the names that are known by now, and with room for all these groups' Nodes. */
export function completed(
  infrastructure: Infrastructure,
  { podRanges }: ClusterRecord,
  groups: readonly Group[] = infrastructure.model?.groups ?? [],
): LoadedCluster {
  const loaded = infrastructure.complete();
  return { ...loaded, cluster: withRoomFor(loaded.cluster, groups, Object.keys(podRanges)) };
}

/** The session as it would be if it were opened now. */
export function refreshed(session: CloudSession, groups?: readonly Group[]): CloudSession {
  const { infrastructure, platform, state, access } = session;
  const loaded = completed(infrastructure, state.record, groups);
  const machines = platform.place(declaredMachines(loaded.cluster), state.record.machines);
  access.controllers = controllersOf(machines.filter(({ name }) => infrastructure.outputs?.instances[name]));
  return { ...session, loaded, machines };
}

/**
 * A pool that has left the file keeps its Nodes until they are drained, and one that is replaced has two groups.
 * A pool that shrinks keeps its places, since the instances that stay may hold any of them.
 */
function withRoomFor(cluster: Cluster, groups: readonly Group[], places: readonly string[]): Cluster {
  const isInFile = (name: string): boolean => cluster.pools.some((pool) => pool.join && pool.name === name);
  const departed = new Map(groups.filter(({ pool }) => !isInFile(pool.name)).map(({ pool }) => [pool.name, pool]));
  const pools = [...cluster.pools, ...departed.values()].map((entry) => {
    const [pool] = joinPoolsOf({ pools: [entry] });
    const instances = groups.reduce((sum, group) => sum + (group.pool.name === entry.name ? group.pool.count : 0), 0);
    const held = entry.join?.max === undefined ? places.filter((place) => place.startsWith(`${entry.name}/`)) : [];
    const needed = Math.max(instances, held.length);
    return pool && needed > pool.join.max ? { ...entry, join: { ...pool.join, max: needed } } : entry;
  });
  return withJoinEndpoint({ ...cluster, pools });
}
