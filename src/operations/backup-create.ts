import { createWriteStream } from "node:fs";
import { access as checkAccess, constants, mkdtemp, rm, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { writeBackup } from "../backup/archive.ts";
import { backupName } from "../backup/names.ts";
import { BootkeelError, messageOf } from "../base/errors.ts";
import { tracked } from "../base/events.ts";
import { toYaml } from "../base/yaml.ts";
import type { LoadedCluster } from "../config/loaded.ts";
import { etcdMachinesOf, type Machine } from "../config/machine.ts";
import { EtcdClient } from "../etcd/client.ts";
import { splitHostPort } from "../net/address.ts";
import { factsOf } from "../plan/observed.ts";
import { latestUpdate, withUpdates } from "../plan/updates.ts";
import { type CommonOptions, knownMachines, type Session, withSession } from "./session.ts";
import { type MachineSurvey, surveyMachines } from "./survey.ts";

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
  const servers = knownMachines(session).filter(
    ({ name, role }) => role !== "worker" && state.record.machines.some((each) => each.name === name),
  );
  // This also refuses a stale state folder, whose keys might not fit the snapshot.
  const survey = await surveyMachines(session, servers, []);
  const seen = servers.map(({ name }) => factsOf(survey, name)?.update);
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
      takeSnapshot(session, servers, survey, snapshot),
    );
    await tracked(task, { id: "archive", summary: "encrypt the archive and read it back" }, () =>
      writeBackup(path, backup, snapshot, state.recipients),
    );
  });
  if (!state.unlocked) task.emit({ type: "warning", message: "No key on this computer opens this backup." });
  return { path, bytes: (await stat(path)).size, takenAt: backup.takenAt, recipients: state.recipients };
}

/** Lends a private place for a snapshot, which is not encrypted. */
export async function withSnapshotPath<T>(work: (path: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), "bootkeel-snapshot-"));
  try {
    return await work(join(folder, "etcd.db"));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

async function destination(out: string, defaultName: string): Promise<string> {
  const found = await stat(out).catch(() => undefined);
  const path = found?.isDirectory() ? resolve(out, defaultName) : resolve(out);
  const refusal = (message: string): BootkeelError =>
    new BootkeelError("backup.bad-destination", message, {
      where: path,
      fix: "Give --out a new file's name, or a folder that exists.",
      badInput: true,
    });
  if (found && !found.isDirectory()) throw refusal("a backup never replaces a file");
  await checkAccess(dirname(path), constants.W_OK).catch((error: unknown) => {
    throw refusal(`the backup cannot be written there: ${messageOf(error)}`);
  });
  return path;
}

async function takeSnapshot(
  session: Session,
  servers: readonly Machine[],
  survey: MachineSurvey,
  path: string,
): Promise<void> {
  const clients = await etcdClients(session, servers, (machine) => factsOf(survey, machine.name)?.record !== undefined);
  try {
    await (await bestMember(session, clients)).snapshot(createWriteStream(path, { signal: session.task.signal }));
  } finally {
    await Promise.all(clients.map((client) => client.close()));
  }
}

async function etcdClients(
  { loaded: { cluster }, values, access }: Session,
  servers: readonly Machine[],
  answers: (machine: Machine) => boolean,
): Promise<EtcdClient[]> {
  const { external } = cluster.etcd;
  if (!external)
    return Promise.all(
      etcdMachinesOf(cluster, servers)
        .filter(answers)
        .map((machine) => access.etcdAt(machine)),
    );
  const through = servers.find(answers);
  if (!through) return [];
  const tls = { ca: values.text(external.ca), cert: values.text(external.cert), key: values.secret(external.key) };
  return external.endpoints.map((endpoint) => {
    const { host, port = 443 } = splitHostPort(new URL(endpoint).host);
    return new EtcdClient({ ...tls, host, dial: () => access.host(through).dial(host, port) });
  });
}

/** A member with a quorum. With none, the survivor that has come furthest: its data is what a restore needs. */
async function bestMember({ task }: Session, clients: readonly EtcdClient[]): Promise<EtcdClient> {
  for (const client of clients) if (await client.healthy()) return client;
  const statuses = await Promise.allSettled(clients.map((client) => client.status()));
  const progress = statuses.map((status) => (status.status === "fulfilled" ? status.value.raftIndex : -1));
  const furthest = clients[progress.indexOf(Math.max(0, ...progress))];
  if (!furthest) {
    throw new BootkeelError("backup.no-etcd", "no etcd member answers", {
      evidence: statuses.flatMap((status) => (status.status === "rejected" ? [messageOf(status.reason)] : [])),
      fix: "`bootkeel status` shows what is down, and `bootkeel apply` starts it.",
    });
  }
  task.emit({
    type: "warning",
    message: "etcd has no quorum. The backup is of a surviving member, which may lack the last writes.",
  });
  return furthest;
}
