import { existsSync } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { hostname } from "node:os";
import { join } from "node:path";
import { BootkeelError } from "../../base/errors.ts";
import { readIfPresent, replaceFile } from "../../base/files.ts";
import { openStored, type StoredFormat } from "../../base/stored.ts";

export const QEMU_CODES = { damaged: "qemu.damaged-record", newer: "qemu.newer-format" } as const;

const FORMAT: StoredFormat = {
  name: "qemu.json",
  codes: QEMU_CODES,
  fields: { computer: "string", folder: "string" },
  fix: "The VMs are not on this computer, and it said where they are. Put it back as it was, or delete it if they are gone for good.",
};

const fileIn = (stateDirectory: string): string => join(stateDirectory, FORMAT.name);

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
  const made = openStored<{ computer: string; folder: string }>(text, FORMAT, where);
  if (made.folder === folder && made.computer === hostname()) return;
  throw new BootkeelError("qemu.other-folder", "the cluster's VMs were made somewhere else", {
    evidence: [`Made in ${made.folder} on ${made.computer}`, `Looked for in ${folder} on ${hostname()}`],
    fix: `Run the command there, as the same user and with the same platform.qemu.directory. If they are gone for good, delete ${where}.`,
  });
}
