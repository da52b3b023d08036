import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";
import { type BootkeelError, hasCode, messageOf } from "../../base/errors.ts";
import { LIMITS } from "../limits.ts";
import { inputError } from "../problem.ts";

/** A cluster file's text with `\n` line ends, whichever editor or shell saved it. Pipes work too. */
export async function readText(file: string): Promise<string> {
  const bytes = await buffer(createReadStream(file, { end: LIMITS.fileBytes })).catch((error: unknown) => {
    throw unreadable(file, error);
  });
  if (bytes.length > LIMITS.fileBytes) {
    const message = `is larger than ${LIMITS.fileBytes / 2 ** 20} MiB, the limit for a cluster file`;
    throw inputError("config.limit", file, message, "Move long contents out with {file: PATH}.");
  }
  const text = decodeText(bytes);
  if (!text.includes("\0")) return text;
  throw inputError("config.not-text", file, "is not a text file", "Save the cluster file as YAML or JSON in UTF-8.");
}

export function decodeText(bytes: Uint8Array): string {
  return new TextDecoder(encodingOf(bytes))
    .decode(bytes)
    .replace(/^\ufeff+/, "")
    .replace(/\r\r?\n|\r/g, "\n");
}

/** PowerShell's `>` writes UTF-16. With no byte order mark, the first character is taken to be ASCII. */
function encodingOf([first, second]: Uint8Array): string {
  if ((first === 0xff && second === 0xfe) || (first !== 0 && second === 0)) return "utf-16le";
  if ((first === 0xfe && second === 0xff) || (first === 0 && second !== 0)) return "utf-16be";
  return "utf-8";
}

function unreadable(file: string, error: unknown): BootkeelError {
  if (hasCode(error, "ENOENT")) {
    const fix = "Name a cluster file with -f FILE, or write one with: bootkeel init";
    return inputError("config.not-found", file, "does not exist", fix);
  }
  if (hasCode(error, "EISDIR")) {
    return inputError("config.unreadable", file, "is a folder", "Name the cluster file itself with -f FILE.");
  }
  return inputError("config.unreadable", file, `cannot be read: ${messageOf(error)}`, "Check its permissions.");
}
