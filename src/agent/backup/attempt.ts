import { readFile, statfs } from "node:fs/promises";
import type { Writable } from "node:stream";
import type { Backup } from "../../backup/archive.ts";
import { seriesPrefix } from "../../backup/names.ts";
import { Bucket } from "../../backup/s3.ts";
import { keepSchedule } from "../../backup/scheduled.ts";
import { BootkeelError } from "../../base/errors.ts";
import { openStored, type StoredFormat } from "../../base/stored.ts";
import { latestUpdate, readUpdateRecord, summaryOf } from "../../engine/operator/updates.ts";
import { inMiB } from "../../etcd/space.ts";
import { environmentProxies } from "../../release/remote/route.ts";
import type { AgentBackup } from "../../render/agent-config.ts";
import type { BucketAccess } from "../../render/backup.ts";
import { METADATA } from "../../render/cloud/instance-role.ts";
import { PATHS } from "../../render/paths.ts";
import type { StateFile } from "../../state/format.ts";
import { STATE_VERSION } from "../../state/record.ts";
import { metadataOf } from "../cloud/metadata.ts";
import { connectToEtcd } from "../etcd/connect.ts";
import { renderedFormat } from "../rendered-format.ts";

// `parseStateFile` would bring a schema library into the agent.
const STATE_COPY: StoredFormat = {
  ...renderedFormat(PATHS.stateCopy, { name: "string", clusterId: "string", recipients: "array", record: "object" }),
  version: STATE_VERSION,
  codes: { damaged: "state.damaged", newer: "state.too-new" },
};

const SPARE_BYTES = 512 * 2 ** 20;

const read = (path: string): Promise<string> => readFile(path, "utf8");

/** One round of the schedule. Gives the time of the newest backup. */
export async function attemptBackup(machine: string, settings: AgentBackup): Promise<string> {
  const { files } = settings;
  const [state, clusterFile, lock] = [await read(files.state), await read(files.clusterFile), await read(files.lock)];
  return backUpIfDue(machine, settings, { state, clusterFile, lock });
}

export async function backUpIfDue(
  machine: string,
  { everyMs, keep, directory, etcd, s3 }: Omit<AgentBackup, "files">,
  files: Pick<Backup, "state" | "clusterFile" | "lock">,
): Promise<string> {
  const { name: cluster, clusterId, recipients, record } = openStored<StateFile>(files.state, STATE_COPY);
  const update = await readUpdateRecord();
  const bucket = s3 === undefined ? undefined : await openBucket(s3);
  try {
    const schedule = {
      series: { cluster, clusterId, machine },
      everyMs,
      keep,
      directory,
      bucket,
      recipients,
      files: { ...files, updated: latestUpdate(record, [update && summaryOf(update)]) },
      snapshot: (to: Writable) => snapshotOfHealthyMember(etcd, directory, to),
    };
    // Names hold whole seconds.
    const now = new Date(Math.floor(Date.now() / 1000) * 1000);
    return (await keepSchedule(schedule, now)).takenAt.toISOString();
  } finally {
    await bucket?.close();
  }
}

export async function tryBucket(machine: string, { s3, files }: AgentBackup): Promise<void> {
  if (s3 === undefined) return;
  const { name: cluster, clusterId } = openStored<StateFile>(await read(files.state), STATE_COPY);
  const bucket = await openBucket(s3);
  await bucket.probe(`${seriesPrefix({ cluster, clusterId, machine })}probe`).finally(() => bucket.close());
}

/** A role's credentials last some hours, so each backup asks for them anew. */
export async function openBucket(path: string, metadata: string = METADATA): Promise<Bucket> {
  const settings = openStored<BucketAccess>(await read(path), renderedFormat(path, { bucket: "string" }));
  const role = settings.accessKeyID === undefined ? await metadataOf({ cloud: "aws", metadata }).identity() : {};
  const { accessKeyID = role.AccessKeyId ?? "", secretAccessKey = role.SecretAccessKey ?? "" } = settings;
  const key = { accessKeyID, secretAccessKey, sessionToken: role.Token };
  return new Bucket({ ...settings, ...key }, environmentProxies(process.env));
}

/** The folder is often on etcd's own disk. It holds the snapshot and the archive at once. */
async function requireRoom(directory: string, dbBytes: number): Promise<void> {
  const { bavail, bsize } = await statfs(directory);
  const [free, needed] = [bavail * bsize, 2 * dbBytes + SPARE_BYTES];
  if (free >= needed) return;
  throw new BootkeelError(
    "backup.no-room",
    `${directory} has ${inMiB(free)} free, and a backup needs ${inMiB(needed)}`,
    {
      fix: "Free some space, or give backup.directory a larger disk.",
    },
  );
}

/** A member that is cut off still gives snapshots, but old ones, which would push good backups out. */
async function snapshotOfHealthyMember(etcd: AgentBackup["etcd"], directory: string, to: Writable): Promise<void> {
  for (const endpoint of etcd.endpoints) {
    const client = await connectToEtcd(etcd, endpoint);
    try {
      if (!(await client.healthy())) continue;
      await requireRoom(directory, (await client.status()).dbSize);
      return await client.snapshot(to);
    } finally {
      await client.close();
    }
  }
  throw new BootkeelError("backup.no-etcd", `no etcd member with a quorum answers at ${etcd.endpoints.join(", ")}`);
}
