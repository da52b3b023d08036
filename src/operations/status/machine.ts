import { X509Certificate } from "node:crypto";
import { parseReport, REPORT_FILE, type ScheduleReport } from "../../backup/report.ts";
import { messageOf, tried } from "../../base/errors.ts";
import { pemPattern } from "../../base/pem.ts";
import type { StageReport } from "../../boot/join/bootstrap-config.ts";
import type { Cluster } from "../../config/cluster.ts";
import { etcdMachinesOf, type Machine } from "../../config/machine.ts";
import type { Role } from "../../config/scalars.ts";
import { etcdDataProblem } from "../../engine/etcd/explain.ts";
import { lastWords, withLastWords } from "../../engine/health/last-words.ts";
import { probe } from "../../engine/health/probes.ts";
import type { MachineFacts } from "../../engine/observed.ts";
import { ANSWER_MS } from "../../host/deadline.ts";
import { AGENT_STATE_DIRECTORY } from "../../render/agent-config.ts";
import type { ComponentName } from "../../render/machine-config.ts";
import { PATHS, UNITS } from "../../render/paths.ts";
import type { Session } from "../session/types.ts";

export interface ComponentStatus {
  readonly name: ComponentName;
  /** Absent if it is healthy. */
  readonly problem?: string;
  readonly fix?: string;
}

export interface CertificateStatus {
  readonly path: string;
  /** ISO 8601. */
  readonly notAfter: string;
}

export interface MachineDetails {
  readonly components: readonly ComponentStatus[];
  /** The one that expires first. */
  readonly certificate?: CertificateStatus;
  readonly backup?: ScheduleReport;
}

const BY_APPLY = "`bootkeel apply` starts it again.";
const ONCE_MENDED = `Once that is mended, ${BY_APPLY}`;

/** What the machine really uses, the kubelet's self-renewed certificates among it. Keys in those files stay there. */
const READ_FILES = `cat ${AGENT_STATE_DIRECTORY}/${REPORT_FILE} 2> /dev/null
for file in ${PATHS.pki}/*.crt ${PATHS.etcdPki}/*.crt ${PATHS.agentPki}/*.crt ${PATHS.kubelet}/pki/*-current.pem; do
  [ ! -f "$file" ] || { printf '\\n@%s\\n' "$file"; sed -n '/-BEGIN CERTIFICATE-/,/-END CERTIFICATE-/p' "$file"; }
done`;

export async function detailsOf(
  { loaded: { cluster }, machines, connections }: Session,
  machine: Machine,
  facts: MachineFacts,
): Promise<MachineDetails> {
  const host = connections.host(machine);
  const runsEtcd = facts.running.etcd !== undefined || etcdMachinesOf(cluster, machines).includes(machine);
  const components = expectedOn(cluster, machine, runsEtcd).map(async (name): Promise<ComponentStatus> => {
    const lost = name === "etcd" && etcdDataProblem(facts);
    if (lost) return { name, ...lost };
    if (facts.running[name] === undefined) {
      const words = await lastWords(host, name);
      return { name, problem: withLastWords("it is not running", words), fix: words ? ONCE_MENDED : BY_APPLY };
    }
    if (name === "containerd")
      return { name, ...(facts.runtimeProblem && { problem: facts.runtimeProblem, fix: BY_APPLY }) };
    const problem = await probe(connections, machine, name).catch(messageOf);
    return { name, ...(problem && { problem, fix: fixFor(name, machine.name) }) };
  });
  if (machine.settings.containerd?.use === "existing" && facts.runtimeProblem) {
    const fix = "It is the machine's own: see its journal, and restart it.";
    components.push(Promise.resolve({ name: "containerd", problem: facts.runtimeProblem, fix }));
  }
  // A machine that has just gone down shows in its components' probes.
  const read = await host.run(READ_FILES, { timeoutMs: ANSWER_MS }).catch(() => undefined);
  const [report = "", ...files] = (read?.stdout ?? "").split("\n@");
  return {
    components: await Promise.all(components),
    certificate: files.flatMap(expiryOf).sort((a, b) => a.notAfter.localeCompare(b.notAfter))[0],
    ...(cluster.backup && machine.role === "control-plane" && { backup: parseReport(report) }),
  };
}

/** The kubelet restarts a pod that stops answering, but nothing does that for the kubelet. */
function fixFor(name: ComponentName, machine: string): string {
  const restart = `, and restart it with \`bootkeel ssh ${machine} -- sudo systemctl restart ${UNITS.kubelet}\``;
  return `See \`bootkeel logs ${name} ${machine}\`${name === "kubelet" ? restart : ""}.`;
}

function expectedOn({ controlPlane }: Cluster, { role, settings }: Machine, runsEtcd: boolean): ComponentName[] {
  const controls = role === "control-plane";
  const runs: Partial<Record<ComponentName, boolean>> = {
    containerd: settings.containerd?.use !== "existing",
    kubelet: true,
    balancer: true,
    etcd: runsEtcd,
    "kube-apiserver": controls,
    "kube-controller-manager": controls,
    "kube-scheduler": controls,
    keepalived: controls && controlPlane.vip !== undefined,
    agent: true,
  };
  return (Object.keys(runs) as ComponentName[]).filter((name) => runs[name]);
}

/** A bundle of CAs lasts as long as its last. */
function expiryOf(file: string): CertificateStatus[] {
  const [path = ""] = file.split("\n", 1);
  // The component that needs a damaged file fails its own probe.
  const ends = (file.match(pemPattern("CERTIFICATE")) ?? []).flatMap(
    (pem) => tried(() => new Date(new X509Certificate(pem).validTo).toISOString()) ?? [],
  );
  return ends
    .sort()
    .slice(-1)
    .map((notAfter) => ({ path, notAfter }));
}

export interface MachineStatus extends Partial<MachineDetails> {
  readonly name: string;
  readonly role: Role;
  readonly address: string;
  /** Why nothing more is known of it. */
  readonly problem?: string;
  readonly fix?: string;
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
