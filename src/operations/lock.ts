import type { Task } from "../base/events.ts";
import type { LoadedCluster } from "../config/loaded.ts";
import { readUserValues } from "../config/values.ts";
import { Lock, readLock } from "../release/lock.ts";
import { noPins, PIN_TABLES, type PinTable } from "../release/lock-format.ts";
import { releasesIn } from "../release/open.ts";
import { pinClusterImages } from "../release/os-images.ts";
import type { Release } from "../release/release.ts";
import { etcdPinsAhead } from "../release/upstream/describe.ts";
import { openRemote } from "../release/upstream/remote.ts";
import { previewAddons } from "./addons/index.ts";

export interface PinChange {
  readonly table: PinTable;
  readonly key: string;
  readonly before?: string;
  readonly after?: string;
}

export interface LockResult {
  readonly path: string;
  readonly release: Release;
  readonly changes: readonly PinChange[];
}

/** Only the pins that outlast an update: a network fault must not move a cluster to another source, nor etcd go back. */
export function lastingPins(before: Lock, locked: boolean): Lock {
  const lock = new Lock(before.path, noPins(), locked);
  const auto = before.get("choices", "auto");
  if (auto) lock.pin("choices", "auto", auto);
  for (const { kubernetes, etcd } of etcdPinsAhead(before)) lock.pin("components", `${kubernetes}/etcd`, etcd);
  return lock;
}

/** Pins what the file needs and touches no machine. `update` forgets the old pins first. */
export async function lockCluster(
  loaded: LoadedCluster,
  options: { readonly update?: boolean; readonly locked?: boolean },
  task: Task,
): Promise<LockResult> {
  const { update = false, locked = false } = options;
  const before = await readLock(loaded, true);
  const lock = update ? lastingPins(before, locked) : await readLock(loaded, locked);
  const releases = await releasesIn(lock, { loaded, values: readUserValues(loaded), afresh: update });
  const release = await releases.resolve(undefined, task);
  await pinClusterImages(lock, openRemote(loaded.cluster, readUserValues(loaded)), task.signal);
  await previewAddons(loaded, releases.addons(release, task));
  const changes = PIN_TABLES.flatMap((table) =>
    [...new Set([...before.entries(table).keys(), ...lock.entries(table).keys()])]
      .sort()
      .map((key) => ({ table, key, before: before.get(table, key), after: lock.get(table, key) }))
      .filter((change) => change.before !== change.after),
  );
  if (changes.length > 0) await lock.save();
  return { path: lock.path, release, changes };
}
