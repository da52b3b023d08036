import { BootkeelError } from "../base/errors.ts";
import type { Task } from "../base/events.ts";
import type { LoadedCluster, UserValues } from "../config/loaded.ts";
import { readLock } from "./lock.ts";
import { packagesSource } from "./packages/source.ts";
import type { Release, Supply } from "./release.ts";

export interface Releases {
  /** Offline and quick, from the table and the lock file. An unsettled `auto` is described as upstream. */
  describe(version?: string): Release;
  /** Settles `auto`, and pins all that names and digests depend on. Needs no network when the lock file has it. */
  resolve(version: string | undefined, task: Task): Promise<Release>;
  /** For a release that `resolve` returned. */
  supply(release: Release): Supply;
  /** Writes the lock file if it has changed. */
  save(): Promise<void>;
  lockText(): string;
}

export interface ReleaseOptions {
  readonly loaded: LoadedCluster;
  readonly values: UserValues;
  /** Any change to the lock file is an error. */
  readonly locked: boolean;
}

export async function openReleases({ loaded, locked }: ReleaseOptions): Promise<Releases> {
  const { kubernetes } = loaded.cluster;
  const lock = await readLock(loaded, locked);
  const source = packagesSource({ lock, afresh: false });
  return {
    describe: (version = kubernetes.version) => source.describe(version),
    resolve: async (version = kubernetes.version, task) => {
      if (kubernetes.source === "packages") return source.resolve(version, task);
      throw new BootkeelError("release.unknown-source", `the source ${kubernetes.source} is not available`, {
        where: loaded.locate(["kubernetes", "source"]),
        fix: "Use `source: packages`.",
      });
    },
    supply: source.supply,
    save: () => lock.save(),
    lockText: () => lock.text(),
  };
}
