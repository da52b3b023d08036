import { randomBytes } from "node:crypto";
import { accessSync } from "node:fs";
import { link, open, readFile, rename, rm, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { hasCode, ignoring } from "./errors.ts";

export function mayAccess(path: string, mode: number): boolean {
  try {
    accessSync(path, mode);
    return true;
  } catch {
    return false;
  }
}

export function readIfPresent(path: string): Promise<string | undefined> {
  return readFile(path, "utf8").catch(ignoring("ENOENT"));
}

/** False if the file is there already. */
export async function writeIfAbsent(path: string, text: string, mode?: number): Promise<boolean> {
  const written = writeFile(path, text, { flag: "wx", mode }).then(() => true);
  return (await written.catch(ignoring("EEXIST"))) ?? false;
}

/** Has `write` make the file under another name, so that it appears whole or not at all. */
export async function viaDraft<T>(
  path: string,
  write: (draft: string) => Promise<T>,
  draft = `${path}.draft`,
): Promise<T> {
  try {
    const result = await write(draft);
    await rename(draft, path);
    return result;
  } catch (error) {
    await rm(draft, { force: true }).catch(() => {});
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
      await writeFile(path, text, { mode, flag: "wx", flush: true });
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
    await writeFile(draft, text, { mode, flag: "wx", flush: true });
    await move(draft);
  } finally {
    await rm(draft, { force: true });
  }
  if (process.platform === "win32") return;
  // Keys are sent to machines next, so they must survive a power cut here.
  const folder = await open(dirname(path));
  await folder.sync().finally(() => folder.close());
}
