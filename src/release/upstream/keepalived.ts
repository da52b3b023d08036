import { sha256 } from "../../base/digest.ts";
import { executableOf, IMAGE_RECIPES, RECIPE_REVISION } from "../assemble/recipes.ts";
import type { Lock } from "../lock.ts";
import type { Image } from "../release.ts";
import known from "./keepalived-packages.json" with { type: "json" };

/**
 * keepalived publishes neither binaries nor an image, so one is assembled from Debian's packages. Debian's snapshot
 * archive never drops a file, and the digests come with Bootkeel, so this needs neither apt nor trust in a server.
 */
const DEBIAN_SNAPSHOTS = "https://snapshot.debian.org/archive";

/** Where the snapshot archive keeps a file that Debian's archive had at `time`. */
export function snapshotUrl(poolPath: string, time: Date): string {
  const archive = poolPath.startsWith("pool/updates/") ? "debian-security" : "debian";
  return `${DEBIAN_SNAPSHOTS}/${archive}/${time.toISOString().replace(/[-:]|\.\d+/g, "")}/${poolPath}`;
}

/** By URL, for both architectures: those in the lock file, or else those that this Bootkeel would pin. */
export function keepalivedPackages(lock: Lock): (readonly [url: string, digest: string])[] {
  const pinned = [...lock.entries("files")].filter(([url]) => url.startsWith(DEBIAN_SNAPSHOTS));
  return (pinned.length > 0 ? pinned : Object.entries(known)).sort(([left], [right]) => (left < right ? -1 : 1));
}

export function keepalivedImage(lock: Lock, version: string): Image {
  const recipe = IMAGE_RECIPES.keepalived;
  const build = sha256(JSON.stringify([RECIPE_REVISION, recipe, keepalivedPackages(lock)])).slice(0, 10);
  const reference = `bootkeel.invalid/keepalived:${version}-${build}`;
  return { version, reference, storeName: reference, executable: executableOf(recipe) };
}
