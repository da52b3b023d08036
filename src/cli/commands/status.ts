import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { MemberStatus } from "../../etcd/members.ts";
import { inMiB } from "../../etcd/space.ts";
import type { ClusterStatus } from "../../operations/status/index.ts";
import type { MachineStatus } from "../../operations/status/machine.ts";
import { PATHS } from "../../render/paths.ts";
import { action } from "../command.ts";
import { columnsOf, counted, harmless, isTerminal, type Paint, paintFor, titled, wrapped } from "../display/style.ts";
import type { Session } from "../session.ts";

export const status = action({
  usage: "status",
  summary: "Show health, versions, etcd members, certificate expiry and backups",
  details:
    "HEALTHY counts each machine's components, such as etcd and the kubelet. The command works with machines down and with no key to the state. An unhealthy cluster does not make it fail.",
  options: { "--watch": "look again every few seconds until interrupted, and print each change" },
  examples: [
    ["bootkeel status", "See how the cluster is doing"],
    ["bootkeel status --watch", "Follow it during a change"],
    ["bootkeel status --json | jq -e .healthy", "Fail unless it is healthy"],
  ],
  async run(session, options) {
    const [loaded, operation] = await Promise.all([session.load(), import("../../operations/status/index.ts")]);
    const look = (): Promise<ClusterStatus> => operation.status(loaded, session.common);
    if (options.watch) return watch(session, look);
    const result = await look();
    session.result(result, (paint) => statusText(result, paint));
  },
});

const MACHINE_TITLES = ["MACHINE", "ROLE", "ADDRESS", "NODE", "KUBELET", "API", "HEALTHY"];
const EVERY_MS = 3000;
const CLEAR_SCREEN = "\u001b[H\u001b[J";

export function statusText(
  { cluster, healthy, machines, etcd, lastBackup, problems, warnings }: ClusterStatus,
  paint: Paint,
  columns = columnsOf(process.stdout) ?? Infinity,
): string {
  const dates = [expiryText(machines), lastBackup && `Last scheduled backup: ${lastBackup}`];
  const verdict = healthy ? paint("green", "is healthy") : paint("red", `has ${counted(problems.length, "problem")}`);
  return [
    titled(MACHINE_TITLES, machines.map(machineRow), paint),
    titled(["ETCD MEMBER", "ID", "ROLE", "HEALTH", "VERSION", "SIZE"], etcd.map(memberRow), paint),
    dates.filter(Boolean).join("\n"),
    [
      `Cluster ${cluster} ${verdict}${healthy ? "." : ":"}`,
      ...problems.map((problem) => wrapped(`  ${harmless(problem)}`, columns)),
      ...warnings.map((warning) => wrapped(`${paint("yellow", "Warning:")} ${harmless(warning)}`, columns)),
    ].join("\n"),
  ]
    .filter(Boolean)
    .join("\n\n");
}

function expiryText(machines: readonly MachineStatus[]): string | undefined {
  const [first] = machines
    .flatMap(({ certificate }) => certificate ?? [])
    .sort((a, b) => a.notAfter.localeCompare(b.notAfter));
  const which = first?.path.startsWith(PATHS.kubelet)
    ? "a kubelet's, which renews itself"
    : basename(first?.path ?? "");
  return first && `First certificate to expire: ${first.notAfter.slice(0, 10)} (${which})`;
}

function machineRow({ name, role, address, node, apiServerVersion, components }: MachineStatus): string[] {
  const well = components?.filter(({ problem }) => !problem).length;
  return [
    name,
    role,
    address,
    node ? nodeText(node) : "-",
    node?.kubelet || "-",
    apiServerVersion ?? "-",
    components ? `${well} of ${components.length}` : "unknown",
  ];
}

function nodeText({ ready, cordoned }: NonNullable<MachineStatus["node"]>): string {
  if (cordoned) return ready ? "Cordoned" : "NotReady, cordoned";
  return ready ? "Ready" : "NotReady";
}

function memberRow({ name, id, role, healthy, version = "-", dbBytes }: MemberStatus): string[] {
  return [name || "-", id, role, healthy ? "healthy" : "unhealthy", version, dbBytes ? inMiB(dbBytes) : "-"];
}

/** Looks until interrupted, and prints what has changed: in place on a terminal, and one line each with `--json`. */
async function watch({ task: { signal }, json }: Session, look: () => Promise<ClusterStatus>): Promise<void> {
  const [before, after] = json ? ["", "\n"] : isTerminal(process.stdout) ? [CLEAR_SCREEN, "\n"] : ["", "\n\n"];
  let shown: string | undefined;
  try {
    while (process.stdout.writable) {
      const value = await look();
      const current = json ? JSON.stringify(value) : statusText(value, paintFor(process.stdout));
      if (current !== shown) process.stdout.write(before + current + after);
      shown = current;
      await sleep(EVERY_MS, undefined, { signal });
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}
