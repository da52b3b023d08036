import { readFile } from "node:fs/promises";
import { basename } from "node:path";
import { BootkeelError } from "../../base/errors.ts";
import { runTool } from "../tools.ts";

const AR_MAGIC_SIZE = 8;
const AR_HEADER_SIZE = 60;

/** Unpacks a Debian package's files with `tar`, which computers without dpkg have too. No script of its runs. */
export async function unpackDeb(file: string, directory: string, signal: AbortSignal): Promise<void> {
  const stdin = arMember(await readFile(file), "data.tar.xz");
  const result = stdin && (await runTool("tar", ["-xJf", "-", "--no-same-owner", "-C", directory], { signal, stdin }));
  if (result?.ok) return;
  throw new BootkeelError("release.unpack-failed", `the Debian package ${basename(file)} cannot be unpacked`, {
    evidence: result?.lastLines ?? ["It has no data.tar.xz."],
    fix: "Check that tar and xz are installed, and that the disk has room.",
  });
}

function arMember(archive: Buffer, name: string): Buffer | undefined {
  for (let at = AR_MAGIC_SIZE; at + AR_HEADER_SIZE <= archive.length; ) {
    const header = archive.toString("latin1", at, at + AR_HEADER_SIZE);
    const size = Number(header.slice(48, 58));
    at += AR_HEADER_SIZE;
    if (header.startsWith(name)) return archive.subarray(at, at + size);
    at += size + (size % 2);
  }
  return undefined;
}
