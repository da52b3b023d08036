import { durationMs } from "../../base/duration.ts";
import type { StageReport } from "../../boot/server/ticket.ts";
import type { Cluster, Role } from "../../config/cluster.ts";
import { bootProblem } from "../boot/status.ts";
import type { MemberStatus } from "./etcd.ts";
import type { MachineDetails } from "./machine.ts";

export interface MachineStatus extends Partial<MachineDetails> {
  readonly name: string;
  readonly role: Role;
  readonly address: string;
  /** Why nothing more is known of it. */
  readonly problem?: string;
  /** Absent if the API does not answer, or has no such Node. */
  readonly node?: {
    readonly ready: boolean;
    readonly cordoned: boolean;
    readonly kubelet?: string;
    readonly reason?: string;
  };
  readonly apiServerVersion?: string;
  /** For a machine that set itself up. */
  readonly bootstrap?: StageReport;
}

export interface Seen {
  readonly machines: readonly MachineStatus[];
  readonly etcd: readonly MemberStatus[];
  readonly apiAnswers: boolean;
}

const DAY_MS = 86_400_000;
const EXPIRY_WARNING_MS = 30 * DAY_MS;
/** Time for a backup that is due to be made, or to be tried again. */
const BACKUP_GRACE_MS = 10 * 60_000;

/** What is broken now. */
export function problemsOf(cluster: Cluster, { machines, etcd, apiAnswers }: Seen, now: Date): string[] {
  const voters = etcd.filter(({ role }) => role !== "learner");
  const healthy = voters.filter((member) => member.healthy);
  return [
    ...(apiAnswers ? [] : ["No API server is ready."]),
    ...(cluster.etcd.external || healthy.length > 0 ? [] : ["etcd has no quorum."]),
    ...(healthy.length > 0 ? voters : [])
      .filter((member) => !member.healthy)
      .map(({ name }) => `${name}: its etcd member is not healthy; ${healthy.length} of ${voters.length} are.`),
    ...machines.flatMap(({ name, problem, components = [], node, certificate, bootstrap }) =>
      [
        bootProblem(bootstrap),
        problem,
        ...components.map((component) => component.problem && `${component.name}: ${component.problem}`),
        !problem && apiAnswers && !node?.ready && `its Node is not Ready: ${node ? node.reason : "there is none"}`,
        certificate &&
          new Date(certificate.notAfter) <= now &&
          `${certificate.path} has expired; \`bootkeel apply\` renews it`,
      ].flatMap((text) => (text ? [`${name}: ${text}.`] : [])),
    ),
  ];
}

/** What needs attention before it breaks. */
export function warningsOf(cluster: Cluster, { machines, etcd }: Seen, now: Date): string[] {
  const expiring = machines.flatMap(({ name, certificate }) => {
    const left = Date.parse(certificate?.notAfter ?? "") - now.getTime();
    return left > 0 && left <= EXPIRY_WARNING_MS
      ? [`${name}: ${certificate?.path} expires on ${certificate?.notAfter.slice(0, 10)}.`]
      : [];
  });
  return [
    ...expiring,
    ...etcd
      .filter(({ role }) => role === "learner")
      .map(({ name, peerURL }) => `${name || peerURL} is still an etcd learner; \`bootkeel apply\` finishes its join.`),
    ...machines.flatMap(({ name, backup }) =>
      backup?.failure ? [`${name}: its last backup failed: ${backup.failure}`] : [],
    ),
    ...(cluster.backup ? staleBackup(lastBackupOf(machines), cluster.backup.every, now) : []),
  ];
}

export function lastBackupOf(machines: readonly MachineStatus[]): string | undefined {
  return machines
    .flatMap(({ backup }) => backup?.takenAt ?? [])
    .sort()
    .at(-1);
}

function staleBackup(takenAt: string | undefined, every: string, now: Date): string[] {
  if (takenAt === undefined) return ["No controller that answers has made a scheduled backup yet."];
  const stale = now.getTime() - Date.parse(takenAt) > durationMs(every) + BACKUP_GRACE_MS;
  return stale ? [`The last backup is stale: it is from ${takenAt}, and one is due every ${every}.`] : [];
}
