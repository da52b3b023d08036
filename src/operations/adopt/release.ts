import { BootkeelError } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import { readUserValues } from "../../config/values.ts";
import { type Lock, readLock } from "../../release/lock.ts";
import { releasesIn } from "../../release/open.ts";
import type { Release } from "../../release/release.ts";
import { compareVersions, minorOf } from "../../release/table.ts";
import { newest } from "../../release/upgrades.ts";
import type { Survey } from "./survey/types.ts";

const OLDEST_ETCD = "3.5";

export function etcdVersionsOf({ nodes }: Survey): string[] {
  return [...new Set(nodes.flatMap(({ etcdVersion }) => etcdVersion ?? []))];
}

/** etcd is never downgraded. Nor does it change its minor version, after which there would be no way back. */
export function etcdFits(running: readonly string[], offered: string): boolean {
  return running.every((version) => minorOf(version) === minorOf(offered) && compareVersions(version, offered) <= 0);
}

/** Pins the running version in memory, over whatever the lock file already has. */
export async function pinRunningRelease(
  loaded: LoadedCluster,
  running: readonly string[],
  locked: boolean,
  task: Task,
): Promise<{ readonly lock: Lock; readonly release: Release }> {
  const lock = await readLock(loaded, locked);
  const releases = await releasesIn(lock, { loaded, values: readUserValues(loaded), afresh: false });
  const { kubernetes, origin, images } = releases.describe();
  const [key, highest] = [`${kubernetes}/etcd`, newest(running)];
  const mayChoose = origin === "upstream" && lock.get("components", key) === undefined;
  if (mayChoose && !etcdFits(running, images.etcd.version) && compareVersions(highest, OLDEST_ETCD) >= 0) {
    lock.pin("components", key, highest);
  }
  const release = await releases.resolve(undefined, task);
  const offered = release.images.etcd.version;
  if (etcdFits(running, offered)) return { lock, release };
  const isWhole = new Set(running.map(minorOf)).size === 1 && compareVersions(highest, OLDEST_ETCD) >= 0;
  throw new BootkeelError("adopt.etcd-version", `etcd runs ${running.join(" and ")}, and the source has ${offered}`, {
    evidence: ["A takeover may only bring etcd to a later patch of the minor version that it runs."],
    fix: isWhole
      ? `Use --source upstream, with no other etcd pinned in ${lock.path}. The version that runs is then kept.`
      : `Bring every member to one minor version, ${OLDEST_ETCD} or later, with kubeadm first.`,
  });
}
