import { isUtf8 } from "node:buffer";
import { readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { BadInput, ignoring } from "./errors.ts";

const FIX = "Save the file as UTF-8.";
/** PowerShell's `>` writes UTF-16, with a byte-order mark. */
const ENCODING_BY_MARK: Readonly<Record<string, string>> = { fffe: "utf-16le", feff: "utf-16be" };

/** A file of the user's. Bytes that are not text are a `BootkeelError`; the system's errors pass as they are. */
export async function readText(path: string): Promise<string> {
  return decodeText(await readFile(path), path);
}

export function readTextIfPresent(path: string): Promise<string | undefined> {
  return readText(path).catch(ignoring("ENOENT"));
}

export function readTextSync(path: string): string {
  return decodeText(readFileSync(path), path);
}

/** UTF-8, or UTF-16 with a byte-order mark. Its errors quote none of the text, which may be a secret. */
export function decodeText(bytes: Buffer, where: string): string {
  const encoding = ENCODING_BY_MARK[bytes.toString("hex", 0, 2)] ?? "utf-8";
  let text: string;
  try {
    text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    const place = encoding === "utf-8" ? `${where}:${firstBadLine(bytes)}` : where;
    const message = `this text is not valid ${encoding.toUpperCase()}`;
    throw new BadInput("config.encoding", message, { where: place, fix: FIX });
  }
  if (!text.includes("\0")) return text;
  const message = "is not a text file, or is UTF-16 with no byte-order mark";
  throw new BadInput("config.not-text", message, { where, fix: FIX });
}

function firstBadLine(bytes: Buffer): number {
  const lines = bytes.toString("latin1").split("\n");
  return 1 + lines.findIndex((line) => !isUtf8(Buffer.from(line, "latin1")));
}
