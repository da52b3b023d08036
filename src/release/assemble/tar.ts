import { createReadStream, createWriteStream } from "node:fs";
import { open, stat } from "node:fs/promises";
import { posix } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { type Pack, pack } from "tar-stream";

/** One member of an archive. `path` is relative; `file` is a path on this computer to copy. */
export type Entry = { readonly path: string; readonly mode?: number } & (
  | { readonly content: Buffer | string }
  | { readonly file: string }
  | { readonly linkTo: string }
  | { readonly directory: true }
);

const FIXED = { uid: 0, gid: 0, mtime: new Date(0) };

/** Writes entries in the order given, owned by root and with no times, so the same entries give the same bytes. */
export async function writeTar(destination: string, entries: readonly Entry[]): Promise<void> {
  const archive = pack();
  const fill = async (): Promise<void> => {
    for (const entry of entries) await append(archive, entry);
    archive.finalize();
  };
  const filled = fill().catch((error: Error) => archive.destroy(error));
  await Promise.all([pipeline(archive, createWriteStream(destination, { flush: true })), filled]);
}

/** Writes a file tree: sorted, and with every parent folder. */
export function writeTree(destination: string, entries: readonly Entry[]): Promise<void> {
  const byPath = new Map(entries.map((entry) => [entry.path, entry]));
  for (const { path } of entries) {
    for (let parent = posix.dirname(path); parent !== "."; parent = posix.dirname(parent)) {
      if (!byPath.has(parent)) byPath.set(parent, { path: parent, directory: true });
    }
  }
  const sorted = [...byPath.values()].sort((left, right) => (left.path < right.path ? -1 : 1));
  return writeTar(destination, sorted);
}

/** Where a regular file's bytes lie in an archive. */
export interface Extent {
  readonly start: number;
  readonly size: number;
}

const BLOCK = 512;

/**
 * Finds the members of an archive that `writeTar` wrote by stepping from header to header, which a streaming reader
 * cannot do without reading gigabytes. Members that were cut short are left out.
 */
export async function extentsOf(path: string): Promise<ReadonlyMap<string, Extent>> {
  const extents = new Map<string, Extent>();
  const file = await open(path);
  try {
    const { size: end } = await file.stat();
    const header = Buffer.alloc(BLOCK);
    const field = (from: number, to: number): string => header.toString("latin1", from, to).replace(/\0.*/s, "");
    for (let at = 0; (await file.read(header, 0, BLOCK, at)).bytesRead === BLOCK; ) {
      const size = Number.parseInt(field(124, 136), 8);
      if (field(257, 262) !== "ustar" || !(size >= 0) || at + BLOCK + size > end) break;
      extents.set(field(0, 100), { start: at + BLOCK, size });
      at += BLOCK + Math.ceil(size / BLOCK) * BLOCK;
    }
    return extents;
  } finally {
    await file.close();
  }
}

export function readExtent(path: string, { start, size }: Extent): Readable {
  return size === 0
    ? Readable.from([])
    : createReadStream(path, { start, end: start + size - 1, highWaterMark: 1 << 20 });
}

async function append(archive: Pack, entry: Entry): Promise<void> {
  const header = { ...FIXED, name: entry.path, mode: entry.mode ?? 0o644 };
  if ("directory" in entry) {
    archive.entry({ ...header, name: `${entry.path}/`, type: "directory", mode: entry.mode ?? 0o755 });
  } else if ("linkTo" in entry) {
    archive.entry({ ...header, type: "symlink", linkname: entry.linkTo, mode: 0o777 });
  } else if ("content" in entry) {
    const content = typeof entry.content === "string" ? Buffer.from(entry.content) : entry.content;
    await pipeline(Readable.from([content]), archive.entry({ ...header, size: content.length }));
  } else {
    const { size } = await stat(entry.file);
    await pipeline(createReadStream(entry.file, { highWaterMark: 1 << 20 }), archive.entry({ ...header, size }));
  }
}
