import { createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { digestOfFile } from "../../base/digest.ts";
import { BadInput, BootkeelError, onFailure } from "../../base/errors.ts";
import { type Task, tracked } from "../../base/events.ts";
import { BOOTKEEL_VERSION } from "../../base/version.ts";
import type { Cluster } from "../../config/cluster.ts";
import { readExtent } from "../assemble/tar.ts";
import { cachedBlob } from "../cache.ts";
import type { Lock } from "../lock.ts";
import { PIN_TABLES } from "../lock-format.ts";
import { describePackages } from "../packages/source.ts";
import { type Arch, type Blob, PROGRAM_NAMES, type Release } from "../release.ts";
import { imagesNeededBy, type Source } from "../source.ts";
import { compareVersions, minorOf } from "../table.ts";
import { describeUpstream } from "../upstream/describe.ts";
import { type Bundle, type BundleFile, type BundlePart, damagedBundle, partKey, readBundle } from "./format.ts";

const DESCRIBE = { upstream: describeUpstream, packages: describePackages };

/** A bundle brings its pins along, and its releases are then described as their origin describes them. */
export async function bundleSource(lock: Lock, cluster: Cluster, path: string): Promise<Source> {
  // `status` and `destroy` must work from the lock file alone, once the bundle has been put away.
  const opened = await readBundle(path).catch(onFailure((error) => error));
  const bundle = (): Bundle => {
    if (opened instanceof BootkeelError) throw opened;
    return opened;
  };
  return {
    bundle,
    describe(version) {
      if (opened instanceof BootkeelError) {
        return DESCRIBE[lock.get("choices", "bundle") === "packages" ? "packages" : "upstream"](lock, version);
      }
      return DESCRIBE[opened.index.origin](lock.over(opened.pins), exactIn(opened, lock, version) ?? version);
    },
    resolve: async (version) => adopt(bundle(), lock, cluster, version),
    artifacts: (release) => ({
      program: async (name, arch, task) =>
        unpackPart(bundle(), findPart(bundle(), name, release.programs[name].directory, arch), task),
      image: async (name, arch, task) =>
        unpackPart(bundle(), findPart(bundle(), name, release.images[name].reference, arch), task),
    }),
  };
}

/** The part as a verified file in the cache. */
export function unpackPart(bundle: Bundle, part: BundlePart, task: Task): Promise<Blob> {
  return unpackFile(bundle, part, task, `${part.name} for ${part.arch}`);
}

export function unpackFile(bundle: Bundle, part: BundleFile, task: Task, shown = part.name): Promise<Blob> {
  const step = { id: `release:${part.sha256}`, summary: `unpack ${shown} from the bundle` };
  return cachedBlob(`bundled ${part.sha256}`, task.signal, (path) =>
    tracked(task, step, async () => {
      const content = readExtent(bundle.path, bundle.extentOf(part));
      await pipeline(content, createWriteStream(path, { flush: true }), { signal: task.signal });
      if ((await digestOfFile(path)) !== part.sha256)
        throw damagedBundle(bundle.path, `${part.name} does not match its checksum`);
    }),
  );
}

function exactIn({ index }: Bundle, lock: Lock, version: string): string | undefined {
  const wanted = lock.get("versions", `${index.origin}/${version}`) ?? version;
  return index.kubernetes
    .filter((held) => held === wanted || minorOf(held) === wanted)
    .sort(compareVersions)
    .at(-1);
}

/** Pins what the bundle holds. Whatever the lock file already pins must be the same. */
function adopt(bundle: Bundle, lock: Lock, cluster: Cluster, version: string): Release {
  const { index, pins } = bundle;
  const exact = exactIn(bundle, lock, version);
  if (!exact) {
    const wanted = lock.get("versions", `${index.origin}/${version}`) ?? version;
    throw new BadInput(
      "bundle.incomplete",
      `the bundle holds Kubernetes ${index.kubernetes.join(", ")}, not ${wanted}`,
      {
        where: bundle.path,
        fix: `Make one with \`bootkeel bundle --kubernetes ${wanted}\`, or move to its version with \`bootkeel lock --update\`.`,
      },
    );
  }
  lock.pin("choices", "bundle", index.origin);
  for (const table of PIN_TABLES) {
    for (const [key, value] of pins[table]) if (key !== "auto") lock.pin(table, key, value);
  }
  for (const part of index.parts) lock.pin("bundled", partKey(part), `sha256:${part.sha256}`);
  if (exact !== version) lock.pin("versions", `${index.origin}/${version}`, exact);
  const release = DESCRIBE[index.origin](lock, exact);
  for (const name of PROGRAM_NAMES) findPart(bundle, name, release.programs[name].directory);
  for (const name of imagesNeededBy(cluster)) findPart(bundle, name, release.images[name].reference);
  return release;
}

export function findPart(bundle: Bundle, name: string, identity: string, arch?: Arch): BundlePart {
  const found = bundle.index.parts.find((part) => part.identity === identity && (arch ?? part.arch) === part.arch);
  if (found) return found;
  throw incompleteBundle(bundle, name, identity, arch);
}

export function incompleteBundle({ path, index }: Bundle, name: string, identity: string, arch?: Arch): BootkeelError {
  return new BadInput("bundle.incomplete", `the bundle has no ${name}${arch ? ` for ${arch}` : ""}`, {
    where: path,
    evidence: [`needed: ${identity}`, `made by Bootkeel ${index.bootkeel}; this is ${BOOTKEEL_VERSION}`],
    fix: `Make it again from this cluster file and lock file: \`bootkeel bundle${arch ? ` --arch ${arch}` : ""}\`.`,
  });
}
