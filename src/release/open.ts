import type { Task } from "../base/events.ts";
import type { LoadedCluster, UserValues } from "../config/loaded.ts";
import { resolvePath } from "../config/values.ts";
import type { AddonSource, AddonSourceOptions } from "./addons/source.ts";
import { type Lock, readLock } from "./lock.ts";
import { packagesSource } from "./packages/source.ts";
import type { ArtifactSource, Release } from "./release.ts";
import type { Source } from "./source.ts";
import { type UpstreamSource, upstreamSource } from "./upstream/source.ts";

export interface Releases {
  /** Offline and quick, from the table and the lock file. An unsettled `auto` is described as upstream. */
  describe(version?: string): Release;
  /** Settles `auto`, and pins all that names and digests depend on. Needs no network when the lock file has it. */
  resolve(version: string | undefined, task: Task): Promise<Release>;
  /** For a release that `resolve` returned. */
  artifacts(release: Release): ArtifactSource;
  /** Where the addons of a release get their files and images. They are pinned in the same lock file. */
  addons(release: Release, task: Task, options?: AddonSourceOptions): AddonSource;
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

export async function openReleases({ loaded, values, locked }: ReleaseOptions): Promise<Releases> {
  return releasesIn(await readLock(loaded, locked), { loaded, values, afresh: false });
}

/** With `afresh`, new pins come from the sources themselves and not from this computer's recent answers. */
export async function releasesIn(
  lock: Lock,
  options: { readonly loaded: LoadedCluster; readonly values: UserValues; readonly afresh: boolean },
): Promise<Releases> {
  const { loaded, values, afresh } = options;
  const { cluster } = loaded;
  const { source: name, version: own } = cluster.kubernetes;
  const upstream = upstreamSource(lock, cluster, values);
  const packages = packagesSource({ lock, afresh });
  const source = await (async (): Promise<Source> => {
    if (name === "upstream") return upstream;
    if (name === "packages") return packages;
    if (name === "auto") return autoSource(lock, upstream, packages);
    return (await import("./bundle/source.ts")).bundleSource(lock, cluster, resolvePath(loaded, name));
  })();
  return {
    describe: (version = own) => source.describe(version),
    resolve: (version, task) => source.resolve(version ?? own, task),
    artifacts: source.artifacts,
    addons: (release, task, wanted) => ({
      ...wanted,
      lock,
      afresh,
      release,
      task,
      online: upstream.online,
      bundle: source.bundle,
    }),
    save: () => lock.save(),
    lockText: () => lock.text(),
  };
}

/** Any other source is the path of a bundle. */
export function isNamedSource(source: string): boolean {
  return ["upstream", "packages", "auto"].includes(source);
}

function autoSource(lock: Lock, upstream: UpstreamSource, packages: Source): Source {
  const chosen = (): Source => (lock.get("choices", "auto") === "packages" ? packages : upstream);
  const choose = async (version: string, task: Task): Promise<void> => {
    lock.expectChange("the choice of `source: auto`");
    const problem = await upstream.problem(version, task);
    lock.pin("choices", "auto", problem ? "packages" : "upstream");
    const message = problem
      ? `Source: packages from Debian and conda-forge, since upstream does not answer (${problem}).`
      : "Source: upstream.";
    task.emit({ type: "notice", message });
  };
  let choosing: Promise<void> | undefined;
  return {
    describe: (version) => chosen().describe(version),
    async resolve(version, task) {
      if (!lock.get("choices", "auto")) choosing ??= choose(version, task);
      await choosing;
      return chosen().resolve(version, task);
    },
    artifacts: (release) => chosen().artifacts(release),
  };
}
