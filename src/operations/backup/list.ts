import { readdir, stat } from "node:fs/promises";
import { basename, join } from "node:path";
import { parseBackupName, seriesPrefix } from "../../backup/names.ts";
import { BootkeelError } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { quoteAll } from "../../base/shell.ts";
import { bucketOf } from "../../config/cluster.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import { controllersOf, type Machine } from "../../config/machine.ts";
import { BACKUP_DIRECTORY } from "../../config/schema/backup.ts";
import { runChecked } from "../../host/checked.ts";
import { OPERATOR_PATHS } from "../../render/operator/names.ts";
import { knownMachines, taskOf, withSession } from "../session/open.ts";
import type { CommonOptions, Session } from "../session/types.ts";
import { withBucket } from "./bucket.ts";

export interface BackupCopy {
  /** Absent for one in a bucket or on this computer. */
  readonly machine?: string;
  /** A path, or an `s3://` address. */
  readonly path: string;
}

export interface ListedBackup {
  readonly name: string;
  readonly takenAt: string;
  readonly bytes: number;
  readonly copies: readonly BackupCopy[];
  /** It is of an earlier cluster that had this one's name. */
  readonly earlierCluster: boolean;
}

type Found = BackupCopy & { readonly bytes: number };

const LIST_WITHIN_MS = 20_000;

/** Newest first: on the controllers, in the bucket and in the state folder. A place that fails is only warned of. */
export function listBackups(loaded: LoadedCluster, options: CommonOptions = {}): Promise<ListedBackup[]> {
  return withSession(loaded, options, {}, backupsOf);
}

/** Those of any cluster under an `s3://` address. It needs no cluster file. */
export async function listBucket(
  address: string,
  options: CommonOptions & { readonly loaded?: LoadedCluster } = {},
): Promise<ListedBackup[]> {
  return merged(await inBucket(options.loaded, address, taskOf(options)), () => false);
}

export async function backupsOf(session: Session): Promise<ListedBackup[]> {
  const { loaded, state, task } = session;
  const warn = (place: string) => (error: unknown) => {
    task.signal.throwIfAborted();
    if (!(error instanceof BootkeelError)) throw error;
    task.emit({ type: "warning", message: `The backups ${place} are not listed: ${error.message}.` });
    return [];
  };
  const exists = state.generation > 0;
  const found = await Promise.all([
    inFolder(state.backupDirectory),
    ...(exists ? controllersOf(knownMachines(session)) : []).map((machine) =>
      onMachine(session, machine).catch(warn(`on ${machine.name}`)),
    ),
    bucketOf(loaded.cluster) ? inBucket(loaded, undefined, task).catch(warn("in the bucket")) : [],
  ]);
  const own = seriesPrefix({ cluster: state.name, clusterId: state.clusterId });
  return merged(found.flat(), (name) => exists && !name.startsWith(own)).filter(({ name }) =>
    new RegExp(`^${state.name}-[0-9a-f]{8}-`).test(name),
  );
}

async function inFolder(folder: string): Promise<Found[]> {
  const names = await readdir(folder, { recursive: true }).catch(() => []);
  return Promise.all(
    names.map(async (name) => ({ path: join(folder, name), bytes: (await stat(join(folder, name))).size })),
  );
}

async function onMachine({ loaded, connections, task }: Session, machine: Machine): Promise<Found[]> {
  const { backup } = loaded.cluster;
  const folders = quoteAll([backup ? backup.directory : BACKUP_DIRECTORY, OPERATOR_PATHS.backups]);
  const script = `for folder in ${folders}; do
  for file in "$folder"/*.backup; do [ ! -f "$file" ] || stat -c '%s %n' "$file"; done
done`;
  const late = AbortSignal.timeout(LIST_WITHIN_MS);
  const signal = AbortSignal.any([task.signal, late]);
  const output = await runChecked(connections.host(machine), script, "list its backups", { signal }).catch((error) => {
    throw late.aborted ? new BootkeelError("host.unreachable", "it does not answer") : error;
  });
  return [...output.matchAll(/^(\d+) (.+)$/gm)].map(([, bytes, path = ""]) => ({
    machine: machine.name,
    path,
    bytes: Number(bytes),
  }));
}

function inBucket(loaded: LoadedCluster | undefined, address: string | undefined, task: Task): Promise<Found[]> {
  return withBucket(loaded, address, task, async (bucket) =>
    (await bucket.list("")).map(({ name, bytes }) => ({ path: bucket.address + name, bytes })),
  );
}

function merged(found: readonly Found[], isEarlier: (name: string) => boolean): ListedBackup[] {
  const backups = new Map<string, ListedBackup>();
  for (const { bytes, ...copy } of found) {
    const name = basename(copy.path);
    const takenAt = parseBackupName(name)?.toISOString();
    const copies = [...(backups.get(name)?.copies ?? []), copy];
    if (takenAt) backups.set(name, { name, takenAt, bytes, copies, earlierCluster: isEarlier(name) });
  }
  return [...backups.values()].sort((a, b) => b.takenAt.localeCompare(a.takenAt) || a.name.localeCompare(b.name));
}
