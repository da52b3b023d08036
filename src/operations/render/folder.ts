import { chmodSync, linkSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { mkdir, readdir, rmdir } from "node:fs/promises";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { BadInput, hasCode, messageOf } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { ignoreInGit, patternFor, trackedByGit } from "../../base/git.ts";
import { PARTS, readMarker, writeMarker } from "./marker.ts";

/** A pause lets an interrupt be heard. */
const FILES_BETWEEN_PAUSES = 16;
const PATHS_SHOWN = 10;

export interface OutputFile {
  /** Under the folder, with `/` between its parts. */
  readonly path: string;
  /** Made when it is written, so that a large cluster's files are never all in memory. */
  text(): string | Promise<string>;
  readonly mode?: number;
  /** It may be a hard link to another shared file with the same text. */
  readonly shared?: boolean;
}

/** `other` is a link or a device, which render never makes. */
type Found = ReadonlyMap<string, "file" | "folder" | "other">;

/** Puts `files` in the place of those that the last render wrote, and has git ignore the `secret` paths. */
export async function replaceOutput(
  out: string,
  files: readonly OutputFile[],
  secret: readonly string[],
  task: Task,
): Promise<void> {
  const paths = files.map(({ path }) => path);
  const marker = await onDisk(out, () => readMarker(out));
  const listed = marker ?? [];
  const [oldFolders, newFolders] = [foldersOf(listed), foldersOf(paths)];
  const found = await onDisk(out, () => observation(out, new Set([...oldFolders, ...newFolders])));
  const own = new Set(listed.filter((path) => found.get(path) === "file"));
  const spare = new Set([...oldFolders].filter((path) => found.get(path) === "folder" && !newFolders.has(path)));
  const staying = [...found.keys()].filter((path) => !own.has(path) && !spare.has(path));

  const taken = new Set([...staying, ...foldersOf(staying)]);
  const blocked = [...newFolders].filter((path) => taken.has(path) && found.get(path) !== "folder");
  const foreign = PARTS.filter((part) => found.has(part));
  refuseInTheWay(out, marker ? [...blocked, ...paths.filter((path) => taken.has(path))] : foreign);
  if (secret.length > 0) refuseTracked(out, await trackedByGit(out, secret));

  // The old list stands until its files are gone, and the new one is there before its own, so a killed run loses none.
  await onDisk(out, async () => {
    await mkdir(out, { recursive: true });
    await ignoreInGit(out, secret.map(patternFor));
    task.signal.throwIfAborted();
    for (const path of own) rmSync(join(out, path), { force: true });
    const emptied = [...spare].filter((path) => !taken.has(path));
    for (const path of emptied.sort().reverse()) await rmdir(join(out, path));
    await writeMarker(out, paths);
    await writeAll(out, files, newFolders, task);
  });
}

/**
 * Machines share most of their files, which are written once and then linked. The calls are synchronous, since handing
 * tens of thousands of them to a thread takes longer than they do.
 */
async function writeAll(
  out: string,
  files: readonly OutputFile[],
  folders: ReadonlySet<string>,
  { signal }: Task,
): Promise<void> {
  for (const folder of folders) mkdirSync(join(out, folder), { recursive: true });
  const written = new Map<string, { readonly target: string; readonly mode: number }>();
  for (const [index, { path, text, mode = 0o644, shared }] of files.entries()) {
    if (index % FILES_BETWEEN_PAUSES === 0) await setImmediate();
    signal.throwIfAborted();
    const [target, content] = [join(out, path), await text()];
    const same = shared ? written.get(content) : undefined;
    if (same?.mode === mode && linked(same.target, target)) continue;
    writeFileSync(target, content, { mode, flag: "wx" });
    // The umask has narrowed it.
    chmodSync(target, mode);
    if (shared) written.set(content, { target, mode });
  }
}

/** Some shared folders and removable disks have no hard links, and others limit their number. */
function linked(from: string, to: string): boolean {
  try {
    linkSync(from, to);
    return true;
  } catch (error) {
    if (!hasCode(error, "EPERM", "ENOTSUP", "ENOSYS", "EMLINK", "EXDEV")) throw error;
    return false;
  }
}

function foldersOf(paths: readonly string[]): Set<string> {
  const folders = new Set<string>();
  for (const path of paths) {
    for (let end = path.indexOf("/"); end > 0; end = path.indexOf("/", end + 1)) folders.add(path.slice(0, end));
  }
  return folders;
}

/** Render's parts, and what is in these folders. It follows no link, so all that it finds is inside `out`. */
async function observation(out: string, folders: ReadonlySet<string>): Promise<Found> {
  const found = new Map<string, "file" | "folder" | "other">();
  const visit = async (prefix: string): Promise<void> => {
    for (const entry of await readdir(join(out, prefix), { withFileTypes: true })) {
      const path = prefix + entry.name;
      if (prefix === "" && !PARTS.includes(path)) continue;
      found.set(path, entry.isFile() ? "file" : entry.isDirectory() ? "folder" : "other");
      if (entry.isDirectory() && folders.has(path)) await visit(`${path}/`);
    }
  };
  await visit("").catch((error: unknown) => {
    if (found.size > 0 || !hasCode(error, "ENOENT")) throw error;
  });
  return found;
}

function shown(paths: readonly string[]): string {
  const more = paths.length - PATHS_SHOWN;
  return `${paths.toSorted().slice(0, PATHS_SHOWN).join(", ")}${more > 0 ? ` and ${more} more` : ""}`;
}

function refuseInTheWay(out: string, paths: readonly string[]): void {
  if (paths.length === 0) return;
  throw new BadInput("render.out", `it holds ${shown(paths)}, which render did not write and needs for its own`, {
    where: out,
    fix: "Nothing there was changed. Move that away, or give --out a new or empty folder.",
  });
}

function refuseTracked(out: string, paths: readonly string[]): void {
  if (paths.length === 0) return;
  throw new BadInput("git.tracked", `git tracks ${shown(paths)}, where this render would write secrets`, {
    where: out,
    fix: "Nothing there was changed. Take them out with `git rm --cached`, or give --out another folder.",
  });
}

async function onDisk<T>(out: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof Error && "syscall" in error)) throw error;
    throw new BadInput("render.out", "it is not a folder that can be read and written", {
      where: out,
      evidence: [messageOf(error)],
      fix: "Mend that and render again, or give --out another folder.",
      cause: error,
    });
  }
}
