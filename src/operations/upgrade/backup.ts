import { mkdir, readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { backupsAmong } from "../../backup/names.ts";
import { BootkeelError, ErrorList } from "../../base/errors.ts";
import { quote } from "../../base/shell.ts";
import { observeApiServers } from "../../engine/observe/index.ts";
import type { Session } from "../session/types.ts";

/** Makes a whole backup ahead of a takeover, or of an upgrade to `kubernetes`, and says where it is. */
export async function backUpBefore(session: Session, kubernetes: string): Promise<string> {
  const { loaded, state, connections } = session;
  const folder = folderFor(session, state.record.adoption?.stage === "machines" ? "takeover" : kubernetes);
  await mkdir(folder, { recursive: true });
  // The rest of the state folder is meant to be committed.
  await writeFile(join(state.backupDirectory, ".gitignore"), "*\n");
  // The file already names the version to come, and the archive's must name the one that its data is from.
  const version = state.record.installed?.kubernetes ?? kubernetes;
  const cluster = { ...loaded.cluster, kubernetes: { ...loaded.cluster.kubernetes, version } };
  const { saveBackup } = await import("../backup/create.ts");
  const { path } = await saveBackup({ ...session, loaded: { ...loaded, cluster } }, folder);
  await connections.renewClients();
  return path;
}

/** Says how to go on from the failure of an upgrade that has got past its backup, in this run or an earlier. */
export async function withWayBack(session: Session, error: unknown): Promise<unknown> {
  const { name: cluster, clusterId, record } = session.state;
  if (!(error instanceof BootkeelError) || !record.upgradingTo || !record.installed) return error;
  const folder = folderFor(session, record.upgradingTo);
  const [latest] = backupsAmong(await readdir(folder).catch(() => []), { cluster, clusterId }, new Date());
  if (!latest) return error;
  const from = record.installed.kubernetes;
  const onward = "Mend the cause and apply again to finish it.";
  // A restore loses data, so it is not offered for a cluster that still serves.
  const fix = (await stillServes(session))
    ? `The API still serves. ${onward}`
    : `${onward} If the API cannot be brought back, set kubernetes.version to ${from} and go back to the backup, ` +
      `which loses what has been written since: bootkeel backup restore ${quote(join(folder, latest.name))}`;
  const message = `the upgrade from ${from} to ${record.upgradingTo} is unfinished`;
  const unfinished = new BootkeelError("upgrade.unfinished", message, { fix });
  const causes = error instanceof ErrorList ? error.errors : [error];
  return new ErrorList("upgrade.failed", "the upgrade failed", [...causes, unfinished]);
}

async function stillServes({ connections, task }: Session): Promise<boolean> {
  // Whatever goes wrong here must not hide the failure that is being reported.
  const serving = await observeApiServers(connections, connections.controllers, task).catch(() => undefined);
  return serving !== undefined && serving.size > 0;
}

function folderFor({ state }: Session, kubernetes: string): string {
  return join(state.backupDirectory, `before-${kubernetes}`);
}
