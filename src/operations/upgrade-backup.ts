import { mkdir, readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { backupsAmong } from "../backup/names.ts";
import { BootkeelError, ErrorList } from "../base/errors.ts";
import { quote } from "../base/shell.ts";
import type { Session } from "./session.ts";

const FOLDER = "backups";

/** Makes a whole backup ahead of an upgrade to `kubernetes`, and says where it is. */
export async function backUpBefore(session: Session, kubernetes: string): Promise<string> {
  const { loaded, state, access } = session;
  const folder = folderFor(session, kubernetes);
  await mkdir(folder, { recursive: true });
  // The rest of the state folder is meant to be committed.
  await writeFile(join(state.directory, FOLDER, ".gitignore"), "*\n");
  // The file already names the version to come, and the archive's must name the one that its data is from.
  const version = state.record.installed?.kubernetes ?? kubernetes;
  const cluster = { ...loaded.cluster, kubernetes: { ...loaded.cluster.kubernetes, version } };
  const { saveBackup } = await import("./backup-create.ts");
  const { path } = await saveBackup({ ...session, loaded: { ...loaded, cluster } }, folder);
  await access.renewClients();
  return path;
}

/** Adds the ways on and back to the failure of an upgrade that has got past its backup, in this run or an earlier. */
export async function withWayBack(session: Session, error: unknown): Promise<unknown> {
  const { name: cluster, clusterId, record } = session.state;
  if (!(error instanceof BootkeelError) || !record.upgradingTo || !record.installed) return error;
  const folder = folderFor(session, record.upgradingTo);
  const [latest] = backupsAmong(await readdir(folder).catch(() => []), { cluster, clusterId }, new Date());
  if (!latest) return error;
  const from = record.installed.kubernetes;
  const unfinished = new BootkeelError(
    "upgrade.unfinished",
    `the upgrade from ${from} to ${record.upgradingTo} is unfinished`,
    {
      fix:
        "Mend the cause and apply again to finish it. To go back instead, and lose what has been written since it began, " +
        `set kubernetes.version to ${from} and run: bootkeel backup restore ${quote(join(folder, latest.name))}`,
    },
  );
  const causes = error instanceof ErrorList ? error.errors : [error];
  return new ErrorList("upgrade.failed", "the upgrade failed", [...causes, unfinished]);
}

function folderFor({ state }: Session, kubernetes: string): string {
  return join(state.directory, FOLDER, `before-${kubernetes}`);
}
