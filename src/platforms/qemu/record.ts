import { existsSync } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { hostname } from "node:os";
import { join } from "node:path";
import { BootkeelError } from "../../base/errors.ts";
import { readIfPresent, replaceFile } from "../../base/files.ts";

const fileIn = (stateDirectory: string): string => join(stateDirectory, "qemu.json");

/** Notes in the state folder, which may travel, where the VMs are. */
export async function recordFolder(stateDirectory: string, folder: string): Promise<void> {
  await mkdir(stateDirectory, { recursive: true });
  const text = `${JSON.stringify({ version: 1, computer: hostname(), folder })}\n`;
  await replaceFile(fileIn(stateDirectory), text);
}

export function forgetFolder(stateDirectory: string): Promise<void> {
  return rm(fileIn(stateDirectory), { force: true });
}

/** VMs that are elsewhere would pass for gone: `apply` would make empty ones, and `destroy` delete only their keys. */
export async function refuseOtherFolder(stateDirectory: string, folder: string): Promise<void> {
  const where = fileIn(stateDirectory);
  const text = existsSync(folder) ? undefined : await readIfPresent(where);
  if (text === undefined) return;
  const made = Object(await new Response(text).json().catch(() => undefined));
  if (made.version > 1)
    throw new BootkeelError("qemu.newer-format", "a newer Bootkeel wrote it", { where, fix: "Upgrade Bootkeel." });
  if (made.folder === folder && made.computer === hostname()) return;
  throw new BootkeelError("qemu.other-folder", "the cluster's VMs were made somewhere else", {
    evidence: [`Made in ${made.folder} on ${made.computer}`, `Looked for in ${folder} on ${hostname()}`],
    fix: `Run the command there, as the same user and with the same platform.qemu.directory. If they are gone for good, delete ${where}.`,
  });
}
