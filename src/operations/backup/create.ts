import { stat } from "node:fs/promises";
import { writeBackup } from "../../backup/archive.ts";
import { backupName } from "../../backup/names.ts";
import { tracked } from "../../base/events.ts";
import { among } from "../../base/named.ts";
import { toYaml } from "../../base/yaml.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import { factsOf } from "../../engine/observed.ts";
import { latestUpdate, withUpdates } from "../../engine/operator/updates.ts";
import { observeOwnMachines } from "../session/observe.ts";
import { knownMachines, withSession } from "../session/open.ts";
import type { CommonOptions, Session } from "../session/types.ts";
import { destination } from "./destination.ts";
import { takeSnapshot, withSnapshotPath } from "./snapshot.ts";

export interface CreateBackupOptions extends CommonOptions {
  /** A new file, or a folder. Defaults to the working folder. */
  readonly out?: string;
}

export interface CreatedBackup {
  readonly path: string;
  readonly bytes: number;
  readonly takenAt: string;
  /** The age keys that open it. */
  readonly recipients: readonly string[];
}

/** Writes one encrypted archive of etcd, the state, the cluster file and the lock file. It needs no private key. */
export function createBackup(loaded: LoadedCluster, options: CreateBackupOptions = {}): Promise<CreatedBackup> {
  return withSession(loaded, options, { state: true }, (session) => saveBackup(session, options.out ?? "."));
}

/** Takes no lock, so it also works under the caller's. */
export async function saveBackup(session: Session, out: string): Promise<CreatedBackup> {
  const { loaded, state, releases, task } = session;
  const series = { cluster: state.name, clusterId: state.clusterId };
  const now = new Date();
  const path = await destination(out, backupName(series, now));
  const servers = among(knownMachines(session), state.record.machines).filter(({ role }) => role !== "worker");
  // This also refuses a stale state folder, whose keys might not fit the snapshot.
  const observation = await observeOwnMachines(session, servers, []);
  const seen = servers.map(({ name }) => factsOf(observation, name)?.update);
  // The archive's file must name the version that its data is from.
  const moved = loaded.cluster.operator && withUpdates(state.record, seen).installed?.kubernetes;
  const kubernetes = { ...loaded.cluster.kubernetes, ...(moved && { version: moved }) };
  const backup = {
    ...series,
    takenAt: now.toISOString(),
    state: state.exportCopy(),
    clusterFile: toYaml({ ...loaded.cluster, kubernetes }),
    lock: releases.lockText(),
    updated: latestUpdate(state.record, seen),
  };
  await withSnapshotPath(async (snapshot) => {
    await tracked(task, { id: "snapshot", summary: "take a snapshot of etcd" }, () =>
      takeSnapshot(session, servers, observation, snapshot),
    );
    await tracked(task, { id: "archive", summary: "encrypt the archive and read it back" }, () =>
      writeBackup(path, backup, snapshot, state.recipients),
    );
  });
  if (!state.unlocked) task.emit({ type: "warning", message: "No key on this computer opens this backup." });
  return { path, bytes: (await stat(path)).size, takenAt: backup.takenAt, recipients: state.recipients };
}
