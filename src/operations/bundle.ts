import { resolve } from "node:path";
import { BadInput } from "../base/errors.ts";
import { type Task, tracked } from "../base/events.ts";
import { BOOTKEEL_VERSION } from "../base/version.ts";
import type { LoadedCluster } from "../config/loaded.ts";
import { readUserValues, resolvePath } from "../config/values.ts";
import { type BundleIndex, type BundlePart, partKey, readBundle, writeBundle } from "../release/bundle/format.ts";
import { type PushedImage, pushImages } from "../release/bundle/push.ts";
import { readLock } from "../release/lock.ts";
import { isNamedSource, type Releases, releasesIn } from "../release/open.ts";
import {
  ARCHITECTURES,
  type Arch,
  type Blob,
  type ImageName,
  PROGRAM_NAMES,
  type Release,
} from "../release/release.ts";
import { imagesNeededBy } from "../release/source.ts";
import { previewAddons } from "./addons/index.ts";

const ORIGINS = ["upstream", "packages"] as const;

export interface BundleOptions {
  readonly out?: string;
  /** Defaults to amd64. */
  readonly architectures?: readonly string[];
  /** Further versions, such as those that an upgrade passes through. */
  readonly kubernetes?: readonly string[];
  /** Defaults to the file's source, or where that is a bundle, to the origin of the last one, else `upstream`. */
  readonly source?: string;
  readonly locked?: boolean;
}

export interface BundleSummary extends Omit<BundleIndex, "lock"> {
  readonly path: string;
}

/** The bundle that the file installs from, or else `NAME.bundle.tar` beside it. */
export function defaultBundlePath(loaded: LoadedCluster): string {
  const { name, kubernetes } = loaded.cluster;
  return resolvePath(loaded, isNamedSource(kubernetes.source) ? `${name}.bundle.tar` : kubernetes.source);
}

/** Writes one archive of every program, image and addon that the file needs, and pins their digests in the lock file. */
export async function createBundle(loaded: LoadedCluster, options: BundleOptions, task: Task): Promise<BundleSummary> {
  const architectures = architecturesOf(options.architectures);
  const { cluster } = loaded;
  const lock = await readLock(loaded, options.locked ?? false);
  const fromFile = isNamedSource(cluster.kubernetes.source) ? cluster.kubernetes.source : lock.get("choices", "bundle");
  const source = options.source ? oneOf(ORIGINS, options.source, "--source") : (fromFile ?? "upstream");
  const releases = await releasesIn(lock, {
    loaded: { ...loaded, cluster: { ...cluster, kubernetes: { ...cluster.kubernetes, source } } },
    values: readUserValues(loaded),
    afresh: false,
  });

  const own = await releases.resolve(undefined, task);
  const all = [own];
  for (const version of options.kubernetes ?? []) all.push(await releases.resolve(version, task));
  lock.pin("choices", "bundle", own.origin);
  const images = imagesNeededBy(cluster);
  const fetched = await Promise.all(
    all.flatMap((release) => architectures.flatMap((arch) => fetchParts(releases, { release, images, arch }, task))),
  );
  const addons = await Promise.all(
    all.map((release) => previewAddons(loaded, releases.addons(release, task, { bundling: true }))),
  );
  for (const { identity, archive } of addons.flatMap((each) => each.images)) {
    const name = identity.replace(/@.*/, "");
    for (const arch of architectures)
      fetched.push({ kind: "image", name, arch, identity, ...(await archive(arch, task)) });
  }
  const files = [...new Map(addons.flatMap((each) => each.files).map((file) => [file.sha256, file])).values()];
  const parts = [...new Map(fetched.map((part) => [partKey(part), part])).values()];
  for (const part of parts) lock.pin("bundled", partKey(part), `sha256:${part.sha256}`);

  const path = resolve(options.out ?? defaultBundlePath(loaded));
  const kubernetes = [...new Set(all.map((release) => release.kubernetes))];
  const described = { bootkeel: BOOTKEEL_VERSION, origin: own.origin, kubernetes, lock: lock.text(), parts, files };
  const index = await tracked(task, { id: "bundle", summary: "write the bundle" }, () =>
    writeBundle(path, described, [...parts, ...files]),
  );
  await lock.save();
  return summaryOf(path, index);
}

export async function listBundle(path: string): Promise<BundleSummary> {
  return summaryOf(resolve(path), (await readBundle(path)).index);
}

/** `registry` is a mirror's URL, or `host[:port][/project]`. Credentials, CAs and proxies come from the file. */
export async function pushBundle(
  loaded: LoadedCluster,
  options: { readonly path: string; readonly registry: string },
  task: Task,
): Promise<readonly PushedImage[]> {
  const { path } = options;
  const registry = options.registry.includes("://")
    ? options.registry
    : `https://${options.registry.replace("/", "/v2/")}`;
  if (!/^https?:/.test(registry) || !URL.canParse(registry)) {
    throw new BadInput("usage.bad-option", "--push needs a registry", {
      fix: "Write it like registry.example.test/project, or http://registry.example.test:5000 if it has no TLS.",
    });
  }
  const target = { registry, cluster: loaded.cluster, values: readUserValues(loaded) };
  return pushImages(await readBundle(path), target, task);
}

function fetchParts(
  releases: Releases,
  { release, images, arch }: { release: Release; images: readonly ImageName[]; arch: Arch },
  task: Task,
): Promise<BundlePart & Blob>[] {
  const artifacts = releases.artifacts(release);
  return [
    ...PROGRAM_NAMES.map(async (name) => {
      const identity = release.programs[name].directory;
      return { kind: "program" as const, name, arch, identity, ...(await artifacts.program(name, arch, task)) };
    }),
    ...images.map(async (name) => {
      const identity = release.images[name].reference;
      return { kind: "image" as const, name, arch, identity, ...(await artifacts.image(name, arch, task)) };
    }),
  ];
}

function summaryOf(path: string, { lock: _, ...index }: BundleIndex): BundleSummary {
  return { path, ...index };
}

export function architecturesOf(given: readonly string[] = ["amd64"]): Arch[] {
  return [...new Set(given)].map((arch) => oneOf(ARCHITECTURES, arch, "--arch"));
}

function oneOf<T extends string>(choices: readonly T[], value: string, flag: string): T {
  const choice = choices.find((each) => each === value);
  if (choice) return choice;
  throw new BadInput("usage.bad-option", `${flag} cannot be ${JSON.stringify(value)}`, {
    fix: `Use ${choices.join(" or ")}.`,
  });
}
