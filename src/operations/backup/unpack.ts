import { mkdir } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { type Backup, readBackup } from "../../backup/archive.ts";
import { BadInput, type BootkeelError } from "../../base/errors.ts";
import { writeIfAbsent } from "../../base/files.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import { minorOf } from "../../release/table.ts";
import { StateFolder } from "../../state/folder.ts";
import type { StateFile } from "../../state/format.ts";
import { readIdentities } from "../../state/identity.ts";
import { fixedSettings, throwAll } from "../session/guards.ts";

export interface UnpackedBackup {
  readonly cluster: string;
  readonly takenAt: string;
  /** Without those that were there already, which are left as they are. */
  readonly written: readonly string[];
}

/** Verifies a backup, and writes its cluster file and lock file for the user to edit. It touches no machine. */
export async function unpackBackup(archive: string, clusterFile: string): Promise<UnpackedBackup> {
  const backup = await readBackup(archive, await readIdentities());
  const path = resolve(clusterFile);
  await mkdir(dirname(path), { recursive: true });
  // The file may hold secrets as plain text.
  const written = (await writeIfAbsent(path, backup.clusterFile, 0o600)) ? [path] : [];
  written.push(...(await restoreLock(dirname(path), backup)));
  return { cluster: backup.cluster, takenAt: backup.takenAt, written };
}

export async function restoreLock(directory: string, { cluster, lock }: Backup): Promise<string[]> {
  // The name becomes a path, and anyone who knows a public key can make an archive.
  if (lock === "" || !/^[\w-][\w.-]*$/.test(cluster)) return [];
  const path = join(directory, `${cluster}.lock`);
  return (await writeIfAbsent(path, lock, 0o644)) ? [path] : [];
}

/** A later state of the same cluster stays. */
export async function restoreState(directory: string, backup: Backup): Promise<void> {
  const present = await StateFolder.open(directory);
  const { generation } = JSON.parse(backup.state) as StateFile;
  if (present?.clusterId === backup.clusterId && present.generation >= generation) return;
  await StateFolder.importCopy(directory, backup.state);
}

/** Machines and most settings may differ from the backup's. What its data has built on may not. */
export function refuseMisfit({ cluster, locate }: LoadedCluster, { name, record }: StateFile): void {
  const misfit = (key: string, message: string, fix: string): BootkeelError =>
    new BadInput("restore.misfit", message, { where: locate(key.split(".")), fix });
  if (name !== cluster.name) {
    throw misfit(
      "name",
      `the backup is of the cluster ${name}, not of ${cluster.name}`,
      "Use that cluster's file. `--unpack` writes it.",
    );
  }
  if (cluster.etcd.external) {
    const fix = "Restore the archive's etcd.db there with etcdutl, as docs/operate/backup.md describes.";
    throw misfit("etcd.external", "Bootkeel does not replace the data of an etcd that it does not run", fix);
  }
  const settings = fixedSettings(cluster, []);
  const errors = Object.entries(record.fixed ?? {})
    .filter(([key, was]) => /^(network|security)\./.test(key) && was !== settings[key])
    .map(([key, was]) =>
      misfit(key, `${key} is ${settings[key]}, and the backup's data is built on ${was}`, "Put it back."),
    );
  const version = record.installed?.kubernetes;
  // A backup from the middle of an upgrade suits either version.
  const suitable = [version, record.upgradingTo].flatMap((each) => (each ? [minorOf(each)] : []));
  if (version && !suitable.includes(minorOf(cluster.kubernetes.version))) {
    const message = `the backup is of Kubernetes ${version}, and the file asks for ${cluster.kubernetes.version}`;
    errors.push(misfit("kubernetes.version", message, `Set it to ${version} for the restore, and upgrade afterwards.`));
  }
  throwAll("restore.misfit", "settings do not fit the backup", errors);
}
