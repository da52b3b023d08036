import { join } from "node:path";
import { BadInput } from "../../base/errors.ts";
import { readIfPresent, replaceFile } from "../../base/files.ts";

const MARKER = ".bootkeel-render";
const VERSION = 2;
/** The folders that render writes in. A marker can name nothing outside them. */
export const PARTS: readonly string[] = ["tls", "auth", "manifests", "machines", "infra", "matchbox"];

/** What render wrote, or was about to. The marker holds its version, then a path a line. */
export async function readMarker(out: string): Promise<string[] | undefined> {
  const where = join(out, MARKER);
  const text = await readIfPresent(where);
  if (text === undefined) return undefined;
  // A checkout on Windows may have changed the line ends.
  const [head = "", ...paths] = text.split(/\r?\n/);
  const version = Number(/^version (\d+)$/.exec(head)?.[1]);
  const isWhole = paths.pop() === "";
  if (version === VERSION && isWhole && paths.every(isInParts)) return paths;
  const [message, fix] =
    version > VERSION
      ? ["a newer Bootkeel wrote it", "Upgrade Bootkeel, or give --out a new or empty folder."]
      : ["it is not the list of files that render wrote", "Restore it, or give --out a new or empty folder."];
  throw new BadInput("render.out", message, { where, fix: `Nothing was changed. ${fix}` });
}

export function writeMarker(out: string, paths: readonly string[]): Promise<void> {
  return replaceFile(join(out, MARKER), [`version ${VERSION}`, ...paths.toSorted(), ""].join("\n"));
}

function isInParts(path: string): boolean {
  const [part = "", ...names] = path.split("/");
  // Windows takes a backslash for a separator, and drops the dots and spaces at a name's end.
  const isPlain = (name: string): boolean => !/^(?:\.{0,2}|[. ]* [. ]*)$|[\\\p{Cc}]/u.test(name);
  return PARTS.includes(part) && names.length > 0 && names.every(isPlain);
}
