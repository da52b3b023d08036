import { durationMs } from "../../base/duration.ts";
import type { Cluster } from "../../config/cluster.ts";
import type { Finding } from "../../engine/health/finding.ts";
import type { MemberStatus } from "../../etcd/members.ts";
import { etcdProblems } from "../../etcd/problems.ts";
import { bootProblem } from "../join/status.ts";
import type { MachineStatus } from "./machine.ts";

export interface Seen {
  readonly machines: readonly MachineStatus[];
  readonly etcd: readonly MemberStatus[];
  readonly apiAnswers: boolean;
}

const DAY_MS = 86_400_000;
const EXPIRY_WARNING_MS = 30 * DAY_MS;
/** Time for a backup that is due to be made, or to be tried again. */
const BACKUP_GRACE_MS = 10 * 60_000;

/** What is broken in the machines, their components and etcd. */
export function problemsOf(cluster: Cluster, { machines, etcd, apiAnswers }: Seen, now: Date): Finding[] {
  return [
    ...(apiAnswers ? [] : [{ problem: "No API server is ready" }]),
    ...(cluster.etcd.external ? [] : etcdProblems(etcd)).map(({ severity, machine, cause, fix }) => ({
      machine,
      problem: cause,
      fix,
      tolerated: severity === "warning",
    })),
    ...machines.flatMap((machine) =>
      machineProblems(cluster, machine, apiAnswers, now).map((finding) => ({ ...finding, machine: machine.name })),
    ),
  ];
}

function machineProblems(cluster: Cluster, machine: MachineStatus, apiAnswers: boolean, now: Date): Finding[] {
  const { problem, fix, components = [], node, certificate, bootstrap } = machine;
  const booting = bootProblem(bootstrap);
  const findings: Finding[] = booting ? [{ problem: booting }] : [];
  if (problem) findings.push({ problem, fix });
  for (const each of components) {
    if (each.problem) findings.push({ problem: `${each.name}: ${each.problem}`, fix: each.fix });
  }
  if (!problem && apiAnswers && !node?.ready) {
    findings.push({
      problem: `its Node is not Ready: ${node ? node.reason : "there is none"}`,
      awaitsUser: cluster.network.provider === "none" && /network/i.test(node?.reason ?? ""),
    });
  }
  if (certificate && new Date(certificate.notAfter) <= now) {
    findings.push({ problem: `${certificate.path} has expired; \`bootkeel apply\` renews it` });
  }
  return findings;
}

/** What needs attention before it breaks. */
export function warningsOf(cluster: Cluster, { machines }: Seen, now: Date): string[] {
  const expiring = machines.flatMap(({ name, certificate }) => {
    const left = Date.parse(certificate?.notAfter ?? "") - now.getTime();
    return left > 0 && left <= EXPIRY_WARNING_MS
      ? [`${name}: ${certificate?.path} expires on ${certificate?.notAfter.slice(0, 10)}.`]
      : [];
  });
  return [
    ...expiring,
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
  // The first attempt is a minute after the install, and has its own warning if it fails.
  if (takenAt === undefined) return [];
  const stale = now.getTime() - Date.parse(takenAt) > durationMs(every) + BACKUP_GRACE_MS;
  return stale ? [`The last backup is stale: it is from ${takenAt}, and one is due every ${every}.`] : [];
}
