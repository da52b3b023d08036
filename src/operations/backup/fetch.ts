import { createWriteStream } from "node:fs";
import { copyFile, stat } from "node:fs/promises";
import { basename } from "node:path";
import { finished } from "node:stream/promises";
import { readBackup } from "../../backup/archive.ts";
import { BootkeelError, ignoring, messageOf } from "../../base/errors.ts";
import { type Task, tracked } from "../../base/events.ts";
import { viaDraft } from "../../base/files.ts";
import { quote } from "../../base/shell.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import { runChecked } from "../../host/checked.ts";
import { readIdentities } from "../../state/identity.ts";
import { machineNamed, taskOf, withSession } from "../session/open.ts";
import type { CommonOptions, Session } from "../session/types.ts";
import { download, isBucketAddress } from "./bucket.ts";
import { destination } from "./destination.ts";
import { type BackupCopy, backupsOf } from "./list.ts";

export interface FetchBackupOptions extends CommonOptions {
  /** As `listBackups` gives it. Defaults to this cluster's newest. */
  readonly name?: string;
  /** A new file, or a folder. Defaults to the working folder. */
  readonly out?: string;
}

export interface FetchedBackup {
  readonly path: string;
  readonly bytes: number;
  /** A key on this computer opened it, and it is whole. */
  readonly verified: boolean;
}

/** Copies a backup to this computer, from the first place that has it whole. */
export function fetchBackup(loaded: LoadedCluster, options: FetchBackupOptions = {}): Promise<FetchedBackup> {
  return withSession(loaded, options, {}, async (session) => {
    const { name: desired, out = "." } = options;
    const all = await backupsOf(session);
    const backup = all.find(({ name, earlierCluster }) => (desired === undefined ? !earlierCluster : name === desired));
    if (!backup) {
      throw new BootkeelError(
        "backup.not-found",
        `no place that answers has a backup ${desired ?? "of this cluster"}`,
        {
          fix: "`bootkeel backup list` shows those that exist, and `bootkeel backup create` makes one.",
          badInput: desired !== undefined,
        },
      );
    }
    const path = await destination(out, backup.name);
    let failure: unknown;
    for (const copy of backup.copies) {
      try {
        return await receive(path, session.task, (draft) => copyTo(session, copy, draft));
      } catch (error) {
        if (!(error instanceof BootkeelError)) throw error;
        session.task.emit({ type: "warning", message: `${copy.machine ?? copy.path}: ${messageOf(error)}.` });
        failure = error;
      }
    }
    throw failure;
  });
}

/** Needs no cluster file. */
export async function fetchFromBucket(
  address: string,
  options: Omit<FetchBackupOptions, "name"> & { readonly loaded?: LoadedCluster } = {},
): Promise<FetchedBackup> {
  const task = taskOf(options);
  const path = await destination(options.out ?? ".", basename(address));
  return receive(path, task, (draft) => download(options.loaded, address, draft, task));
}

async function receive(path: string, task: Task, write: (draft: string) => Promise<void>): Promise<FetchedBackup> {
  const verified = await viaDraft(path, async (draft) => {
    await tracked(task, { id: "fetch", summary: `fetch ${basename(path)}` }, () => write(draft));
    return (await readBackup(draft, await readIdentities()).catch(ignoring("backup.locked"))) !== undefined;
  });
  return { path, bytes: (await stat(path)).size, verified };
}

async function copyTo(session: Session, { machine, path }: BackupCopy, draft: string): Promise<void> {
  const { loaded, connections, task } = session;
  if (isBucketAddress(path)) return download(loaded, path, draft, task);
  if (machine === undefined) return copyFile(path, draft);
  const host = connections.host(machineNamed(session, machine));
  const stdout = createWriteStream(draft, { mode: 0o600, flush: true });
  const copied = runChecked(host, `cat ${quote(path)}`, "read the backup", { signal: task.signal, stdout });
  await copied.finally(() => finished(stdout.end()));
}
