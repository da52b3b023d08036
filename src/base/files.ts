import { randomBytes } from "node:crypto";
import { link, open, readFile, rename, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { hasCode } from "./errors.ts";

export async function readIfPresent(path: string): Promise<string | undefined> {
  try {
    return await readFile(path, "utf8");
  } catch (error) {
    if (hasCode(error, "ENOENT")) return undefined;
    throw error;
  }
}

/** Appears whole or not at all, and fails with EEXIST if the file is there. */
export function createFile(path: string, text: string, mode: number): Promise<void> {
  return publish(path, text, mode, async (draft) => {
    try {
      await link(draft, path);
    } catch (error) {
      // Some shared folders and removable disks have no hard links.
      if (!hasCode(error, "EPERM", "ENOTSUP", "ENOSYS")) throw error;
      await writeDurably(path, text, mode);
    }
  });
}

/** Replaces the file whole or not at all. `check` runs at the last moment, and may throw to stop it. */
export function replaceFile(path: string, text: string, mode = 0o644, check?: () => Promise<void>): Promise<void> {
  return publish(path, text, mode, async (draft) => {
    await check?.();
    await rename(draft, path);
  });
}

async function publish(
  path: string,
  text: string,
  mode: number,
  move: (draft: string) => Promise<void>,
): Promise<void> {
  const draft = `${path}.${randomBytes(4).toString("hex")}.tmp`;
  try {
    await writeDurably(draft, text, mode);
    await move(draft);
  } finally {
    await rm(draft, { force: true });
  }
  if (process.platform === "win32") return;
  // Keys are sent to machines next, so they must survive a power cut here.
  const folder = await open(dirname(path));
  await folder.sync().finally(() => folder.close());
}

async function writeDurably(path: string, text: string, mode: number): Promise<void> {
  const file = await open(path, "wx", mode);
  try {
    await file.writeFile(text);
    await file.sync();
  } finally {
    await file.close();
  }
}
