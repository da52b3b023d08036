import { BadInput, BootkeelError, hasCode } from "../../base/errors.ts";
import { type Task, tracked } from "../../base/events.ts";
import { executableOf } from "../assemble/recipes.ts";
import { findPart, incompleteBundle, unpackPart } from "../bundle/source.ts";
import { cachedBlob } from "../cache.ts";
import { pinRecipe, versionInPin } from "../packages/pins.ts";
import { assembleImage, buildOf } from "../packages/source.ts";
import type { Arch, Blob } from "../release.ts";
import { ADDON_IMAGES, type AddonImageEntry } from "./catalogue.ts";
import { type ImageReference, parseReference } from "./reference.ts";
import type { AddonSource, LoadedImage } from "./source.ts";

const ENTRIES: readonly (readonly [string, AddonImageEntry])[] = Object.entries(ADDON_IMAGES);

/** Stands for the BusyBox that every node holds, whose name depends on the source. */
const BUSYBOX_ALIAS = "bootkeel.invalid/busybox";

export interface SuppliedImage {
  /** What pods are to name. */
  readonly reference: string;
  /** Absent where nodes pull it. */
  readonly loaded?: LoadedImage;
}

/**
 * What becomes of an image that an addon names. Those of Bootkeel's `own` addons are assembled or pinned like the
 * release's. A user's stay as written, and are pinned only on their way into a bundle.
 */
export async function fetchAddonImage(source: AddonSource, written: string, own: boolean): Promise<SuppliedImage> {
  const { release, bundle, bundling } = source;
  if (written === BUSYBOX_ALIAS) return { reference: release.images.probe.reference };
  const isSystem = Object.values(release.images).some(({ reference }) => reference === written);
  if (isSystem || written.startsWith("bootkeel.invalid/")) return { reference: written };
  const entry = own && release.origin === "packages" && ENTRIES.find(([, { upstream }]) => upstream === written);
  if (entry) return assembled(source, ...entry);

  const sideLoaded = bundle !== undefined || bundling === true;
  if (!sideLoaded && !(own && release.origin === "upstream")) return { reference: written };
  const image = parseReference(written);
  if (!image) {
    throw new BadInput("addon.bad-image", `${JSON.stringify(written)} is not the name of an image`, {
      fix: "Write it like registry.example.test/shop:1.2.",
    });
  }
  const digest = image.digest ?? (await pinnedDigest(source, image));
  if (!digest) return { reference: written };
  const { name, tag = digest.replace(":", "-") } = image;
  const identity = `${name}:${tag}@${digest}`;
  const reference = own && !image.digest ? identity : written;
  if (!sideLoaded) return { reference };
  const storeName = `${name}@${digest}`;
  const pull = (arch: Arch, task: Task): Promise<Blob> => {
    const id = `release:${storeName}:${arch}`;
    return cachedBlob(`upstream ${arch} ${storeName}`, task.signal, (path) =>
      tracked(task, { id, summary: `download ${name} for ${arch}` }, async () => {
        const { pullImage, remote } = await source.online();
        await pullImage(remote, { name, digest, arch, id }, path, task);
      }),
    );
  };
  const aliases = image.digest ? [] : [`${name}:${tag}`];
  return {
    reference,
    loaded: fromBundleOr(source, { identity, storeNames: [storeName, ...aliases], archive: pull }),
  };
}

async function pinnedDigest(source: AddonSource, { name, tag = "" }: ImageReference): Promise<string | undefined> {
  const key = `${name}:${tag}`;
  const pinned = source.lock.get("images", key);
  if (pinned || source.offline) return pinned;
  if (source.bundle) throw incompleteBundle(source.bundle(), key, key);
  source.lock.expectChange(key);
  const { findImageDigest, remote } = await source.online();
  const digest = await findImageDigest(remote, name, tag, source.task.signal).catch((error: unknown) => {
    if (!(error instanceof BootkeelError) || !hasCode(error, "release.image-missing")) throw error;
    const fix = "Check the image's name and tag in the addon, and that any mirror holds a copy.";
    throw new BootkeelError(error.code, error.message, { where: error.where, evidence: error.evidence, fix });
  });
  source.lock.pin("images", key, digest);
  return digest;
}

async function assembled(source: AddonSource, name: string, entry: AddonImageEntry): Promise<SuppliedImage> {
  const { lock, release } = source;
  const { recipe, condaSpec } = entry;
  // One question for all, since apt takes seconds over each.
  const debian = [...new Set(ENTRIES.flatMap(([, each]) => each.recipe.debian))];
  if (!source.offline && !source.bundle) await pinRecipe(source, { recipe, condaSpec, debian }, source.task);
  const [conda] = recipe.conda;
  const pin = conda ? lock.get("conda", conda) : lock.get("debian", recipe.debian[0] ?? "");
  const version = versionInPin(pin ?? "") ?? "0";
  const reference = `bootkeel.invalid/${name}:${version}-${buildOf(lock, recipe, release.kubernetes)}`;
  const image = { version, reference, storeName: reference, executable: executableOf(recipe) };
  const archive = (arch: Arch, task: Task): Promise<Blob> =>
    assembleImage(lock, release.kubernetes, { name, recipe, image, arch, task });
  return { reference, loaded: fromBundleOr(source, { identity: reference, storeNames: [reference], archive }) };
}

function fromBundleOr(source: AddonSource, image: LoadedImage): LoadedImage {
  if (!source.bundle || source.offline) return image;
  const bundle = source.bundle();
  const { identity } = image;
  // So that a plan fails, and not the step that imports it.
  findPart(bundle, identity, identity);
  return {
    ...image,
    archive: async (arch, task) => unpackPart(bundle, findPart(bundle, identity, identity, arch), task),
  };
}
