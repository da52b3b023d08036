import { createReadStream, createWriteStream } from "node:fs";
import { basename, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import { extract } from "tar-stream";
import { BootkeelError, hasCode, messageOf } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { type Entry, writeTree } from "../assemble/tar.ts";
import { inScratch } from "../cache.ts";
import { vanishedPin } from "../lock.ts";
import { download } from "../remote/download.ts";
import { statusFailure } from "../remote/failures.ts";
import { unexpectedAnswer } from "../remote/http.ts";
import { shownUrl } from "../remote/route.ts";
import type { Download } from "./catalogue.ts";
import type { Remote } from "./remote.ts";

/** Reads a lone digest, or finds `name` in the output of `sha256sum`, which may be wrapped in a PGP signature. */
export function checksumIn(text: string, name: string): string | undefined {
  const lines = [...text.matchAll(/^([0-9a-f]{64})(?:[ \t]+\*?(\S+))?\s*$/gim)];
  const line = lines.find(([, , file]) => (file === undefined ? lines.length === 1 : basename(file) === name));
  return line && `sha256:${line[1]?.toLowerCase()}`;
}

export async function publishedDigest(
  remote: Remote,
  { url, checksums }: Download,
  signal: AbortSignal,
): Promise<string> {
  const text = await remote.text(checksums, signal);
  const digest = checksumIn(text, basename(url));
  if (digest) return digest;
  // A mirror of one architecture may list only that one.
  if (/^[0-9a-f]{64}\s/m.test(text)) throw statusFailure(404, remote.locate(url));
  throw unexpectedAnswer(remote.locate(checksums), "checksums");
}

/** The path of the pinned file in the cache. `id` is the started task that progress belongs to. */
export async function fetchPinned(
  remote: Remote,
  pin: { url: string; digest: string },
  id: string,
  task: Task,
): Promise<string> {
  const url = remote.locate(pin.url);
  const get = (headers: Record<string, string>) => remote.http({ url, headers, signal: task.signal });
  try {
    return await download({ url, digest: pin.digest, progress: { id, detail: basename(pin.url) }, get }, task);
  } catch (error) {
    throw hasCode(error, "release.not-found") ? vanishedPin(basename(pin.url), [`asked ${shownUrl(url)}`]) : error;
  }
}

/** Writes a program's folder from verified downloads. */
export function packProgram(destination: string, downloads: readonly (Download & { file: string })[]): Promise<void> {
  return inScratch(async (scratch) => {
    const entries: Entry[] = [];
    for (const { url, file, take } of downloads) {
      if (typeof take === "string") entries.push({ path: `bin/${take}`, file, mode: 0o755 });
      else {
        const names = await unpack(file, take, scratch).catch((error: unknown) => {
          throw hasCode(error, "ENOSPC", "EDQUOT") ? error : wrongLayout(url, messageOf(error));
        });
        if (names.length === 0) throw wrongLayout(url, `nothing in it matches ${take}`);
        entries.push(...names.map((name) => ({ path: `bin/${name}`, file: join(scratch, name), mode: 0o755 })));
      }
    }
    await writeTree(destination, entries);
  });
}

/** Only a member's last name is used, so none can land outside `directory`. */
async function unpack(file: string, take: RegExp, directory: string): Promise<string[]> {
  const names: string[] = [];
  const members = extract();
  const save = async (): Promise<void> => {
    for await (const member of members) {
      const { name, type } = member.header;
      if (type === "file" && take.test(name.replace(/^\.\//, ""))) {
        names.push(basename(name));
        await pipeline(member, createWriteStream(join(directory, basename(name))));
      } else member.resume();
    }
  };
  await Promise.all([pipeline(createReadStream(file), createGunzip({ chunkSize: 1 << 20 }), members), save()]);
  return names;
}

function wrongLayout(url: string, why: string): BootkeelError {
  return new BootkeelError("release.unpack-failed", `${basename(url)} is not the archive that was expected: ${why}`, {
    fix: "Check that the mirror holds upstream's own file and checksum, then run `bootkeel lock --update`.",
  });
}
