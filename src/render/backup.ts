import { durationMs } from "../base/duration.ts";
import { Secret } from "../base/secret.ts";
import { toYaml } from "../base/yaml.ts";
import { type BackupSchedule, bucketOf, type Cluster } from "../config/cluster.ts";
import type { UserValues } from "../config/loaded.ts";
import type { Machine } from "../config/machine.ts";
import type { AgentBackup, AgentEtcd } from "./agent-config.ts";
import { ETCD_CLIENT, etcdServers } from "./components/apiserver.ts";
import { file, passive, toJson } from "./components/component.ts";
import { proxyFile } from "./components/registries.ts";
import type { Context } from "./context.ts";
import type { MachineFile } from "./machine-config.ts";
import { PATHS } from "./paths.ts";

const FOLDER = "/etc/bootkeel/backup";
const FILES = { state: PATHS.stateCopy, clusterFile: `${FOLDER}/cluster.yaml`, lock: `${FOLDER}/cluster.lock` };
const BUCKET = `${FOLDER}/s3.json`;

/** Without a key, a machine uses its role. */
export type BucketAccess = Omit<NonNullable<BackupSchedule["s3"]>, "accessKeyID" | "secretAccessKey"> & {
  readonly accessKeyID?: string;
  readonly secretAccessKey?: string;
  readonly trustedCAs?: readonly string[];
};

export interface BackupRole {
  readonly settings: AgentBackup;
  readonly files: readonly MachineFile[];
  readonly environmentFile?: string;
}

/** What a controller's agent needs for scheduled backups. Each backup reads the files anew, so they restart nothing. */
export function backupRole(context: Context, machine: Machine): BackupRole | undefined {
  const { cluster, release, values, lockText = "" } = context;
  if (!cluster.backup || machine.role !== "control-plane") return undefined;
  const { every, keep, directory, s3 } = cluster.backup;
  const bucket = bucketSettingsOf(cluster, values);
  // The data is of the version that runs, which the file may not name.
  const kubernetes = { ...cluster.kubernetes, version: release.kubernetes };
  const proxy = s3 && proxyFile(context, machine);
  const files = context.shared(["backup"], () =>
    [
      // The file may hold secrets as plain text, such as a proxy's password.
      file(FILES.clusterFile, Secret.of(toYaml({ ...cluster, kubernetes }))),
      file(FILES.lock, lockText),
      ...(bucket ? [file(BUCKET, Secret.of(toJson({ version: 1, ...bucket })))] : []),
      // systemd lets the agent write only to a folder that already exists.
      file(`${directory}/README`, "Encrypted backups. To use one: bootkeel backup restore FILE\n"),
    ].map(passive),
  );
  return {
    settings: {
      everyMs: durationMs(every),
      keep,
      directory,
      etcd: etcdOf(context, machine),
      files: FILES,
      ...(s3 && { s3: BUCKET }),
    },
    files: proxy ? [...files, proxy] : files,
    environmentFile: proxy?.path,
  };
}

export function bucketSettingsOf(cluster: Cluster, values: UserValues): BucketAccess | undefined {
  const s3 = bucketOf(cluster);
  return (
    s3 && {
      ...s3,
      accessKeyID: s3.accessKeyID && values.secret(s3.accessKeyID).reveal().trim(),
      secretAccessKey: s3.secretAccessKey && values.secret(s3.secretAccessKey).reveal().trim(),
      trustedCAs: cluster.machineDefaults.trustedCAs?.map((ca) => values.text(ca)),
    }
  );
}

/** Whether these files are only the copies that go into each backup, and so change nothing on the machine. */
export function areBackupCopies(paths: readonly string[]): boolean {
  return paths.length > 0 && paths.every((path) => path === FILES.clusterFile || path === FILES.lock);
}

export const BACKUP_LOCK_COPY: string = FILES.lock;

export function etcdOf(context: Context, machine: Machine): AgentEtcd {
  return { ...ETCD_CLIENT, ca: PATHS.etcdCa, endpoints: etcdServers(context, machine) };
}
