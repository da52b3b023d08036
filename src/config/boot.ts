import type { BootSettings, Cluster, PoolEntry } from "./cluster.ts";
import { BOOT_DEFAULTS } from "./first-boot.ts";

export interface JoinPool extends PoolEntry {
  readonly join: Required<NonNullable<PoolEntry["join"]>>;
}

export const POOL_LABEL = "bootkeel/pool";
/** Opaque text from the instance's pointer config, by which a platform tells old instances from new. */
export const GENERATION_LABEL = "bootkeel/pool-generation";
/** An instance is named after its pool and this many hexadecimal digits of its key's digest. */
export const MEMBER_ID_LENGTH = 10;
const FEWEST_PLACES = 8;

export function bootOf(cluster: Cluster): BootSettings {
  return cluster.boot ?? BOOT_DEFAULTS;
}

/** By default there is room for every instance to be replaced at once. */
export function joinPoolsOf({ pools }: Pick<Cluster, "pools">): JoinPool[] {
  return pools.flatMap(({ join, ...pool }) =>
    join
      ? [{ ...pool, join: { ...join, max: join.max ?? Math.max(2 * (pool.max ?? pool.count), FEWEST_PLACES) } }]
      : [],
  );
}

/** The names under which pod ranges are set aside for a pool's instances. No machine can have one. */
export function placesOf({ name, join }: JoinPool): string[] {
  return Array.from({ length: join.max }, (_, index) => `${name}/${index + 1}`);
}

/** Whether some machines join with a token, and the controllers therefore run a config server. */
export function usesTokens(cluster: Cluster): boolean {
  return bootOf(cluster).secrets === "server" || cluster.pools.some(({ join }) => join);
}
