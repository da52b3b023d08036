import { constants, statSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { mayAccess } from "./files.ts";

/** An ordinary user's PATH lacks these, and sudo adds them. */
const SBIN = ["/usr/local/sbin", "/usr/sbin", "/sbin"];

/** The first of these programs that is installed. Never one from the working folder, since it may be run as root. */
export function findProgram(...names: readonly string[]): string | undefined {
  const folders = [...(process.env.PATH ?? "").split(delimiter).filter(isAbsolute), ...SBIN];
  return names.flatMap((name) => folders.map((folder) => join(folder, name))).find(isProgram);
}

function isProgram(path: string): boolean {
  return mayAccess(path, constants.X_OK) && statSync(path).isFile();
}
