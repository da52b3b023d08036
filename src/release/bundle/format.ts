import { mkdir } from "node:fs/promises";
import { dirname } from "node:path";
import { text } from "node:stream/consumers";
import * as z from "zod";
import { BadInput, BootkeelError, hasCode, messageOf } from "../../base/errors.ts";
import { viaDraft } from "../../base/files.ts";
import { jsonObjectIn } from "../../base/json.ts";
import { type Extent, extentsOf, readExtent, writeTar } from "../assemble/tar.ts";
import { type Pins, parseLock } from "../lock-format.ts";
import type { Blob } from "../release.ts";

/** Format 2 added `files`. A bundle with none is still written as format 1. */
const BUNDLE_VERSION = 2;
const INDEX = "bootkeel-bundle.json";
const REMAKE = "Copy it again, or make it again with `bootkeel bundle`.";

const file = z.object({ name: z.string(), sha256: z.string().regex(/^[0-9a-f]{64}$/), size: z.int() });

const part = file.extend({
  kind: z.enum(["program", "image"]),
  arch: z.enum(["amd64", "arm64"]),
  /** A program's directory or an image's reference. */
  identity: z.string(),
});

const index = z.object({
  bundleVersion: z.literal([1, BUNDLE_VERSION]),
  /** The version of Bootkeel that made it. */
  bootkeel: z.string(),
  origin: z.enum(["upstream", "packages"]),
  kubernetes: z.array(z.string().regex(/^\d+\.\d+\.\d+$/)),
  /** The text of the lock file that it was made with. */
  lock: z.string(),
  parts: z.array(part),
  /** Addons' manifests and charts. */
  files: z.array(file).default([]),
});

export type BundleFile = z.output<typeof file>;
export type BundlePart = z.output<typeof part>;
export type BundleIndex = z.output<typeof index>;

export interface Bundle {
  readonly path: string;
  readonly index: BundleIndex;
  readonly pins: Pins;
  extentOf(file: BundleFile): Extent;
}

/** The part's key in the lock file's `bundled` table. */
export function partKey({ arch, identity }: Pick<BundlePart, "arch" | "identity">): string {
  return `${arch} ${identity}`;
}

/** A bundle is a plain tar: its index, then each program tar and image archive under its digest. */
export async function writeBundle(
  path: string,
  described: Omit<BundleIndex, "bundleVersion">,
  blobs: readonly Blob[],
): Promise<BundleIndex> {
  const whole = index.parse({ bundleVersion: described.files.length > 0 ? BUNDLE_VERSION : 1, ...described });
  const members = new Map(blobs.map((blob) => [`blobs/${blob.sha256}`, blob.path]));
  try {
    await mkdir(dirname(path), { recursive: true });
    const files = [...members].map(([member, file]) => ({ path: member, file }));
    await viaDraft(path, (draft) =>
      writeTar(draft, [{ path: INDEX, content: JSON.stringify(whole, null, 2) }, ...files]),
    );
    return whole;
  } catch (error) {
    throw new BootkeelError("bundle.unwritable", `the bundle cannot be written: ${messageOf(error)}`, {
      where: path,
      fix: "Give --out the name of a file in a folder with room for it.",
    });
  }
}

export async function readBundle(path: string): Promise<Bundle> {
  const extents = await extentsOf(path).catch((error: unknown) => {
    const why = hasCode(error, "ENOENT") ? "there is no bundle here" : `the bundle cannot be read: ${messageOf(error)}`;
    const fix = "Check the path, or make a bundle with `bootkeel bundle` on a computer that reaches the internet.";
    throw new BadInput("bundle.unreadable", why, { where: path, fix });
  });
  const head = extents.get(INDEX);
  if (!head) {
    const fix = "Use a file that `bootkeel bundle` wrote. If it was compressed for the journey, decompress it first.";
    throw new BadInput("bundle.not-a-bundle", "this is not a Bootkeel bundle", {
      where: path,
      fix,
    });
  }
  const document = jsonObjectIn(await text(readExtent(path, head)));
  if (Number(document?.bundleVersion) > BUNDLE_VERSION) {
    throw new BadInput("bundle.too-new", `a newer Bootkeel made this bundle (format ${document?.bundleVersion})`, {
      where: path,
      fix: `Upgrade Bootkeel: this one reads format ${BUNDLE_VERSION}.`,
    });
  }
  const { data } = index.safeParse(document);
  if (!data) throw damagedBundle(path, "its index cannot be read");
  const extentOf = ({ name, sha256 }: BundleFile): Extent => {
    const extent = extents.get(`blobs/${sha256}`);
    if (!extent) throw damagedBundle(path, `it ends before ${name}`);
    return extent;
  };
  [...data.parts, ...data.files].forEach(extentOf);
  return { path, index: data, pins: parseLock(data.lock, path), extentOf };
}

export function damagedBundle(path: string, why: string): BootkeelError {
  return new BootkeelError("bundle.damaged", `the bundle is damaged: ${why}`, { where: path, fix: REMAKE });
}
