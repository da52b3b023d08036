import { readdirSync, readFileSync } from "node:fs";
import { rounded } from "../measure.ts";

/** What /proc counts in, on amd64 and arm64. */
const TICKS_A_SECOND = 100;

/** Seconds of processor time. */
export interface CpuUse {
  /** Of the whole computer, so the installer and the observer count too. */
  readonly busy: number;
  readonly idle: number;
  /** Of the hosts' processes by name, each with the children that it has outlived. */
  readonly programs: Readonly<Record<string, number>>;
}

function secondsIn(fields: readonly (string | undefined)[]): number {
  return fields.reduce((sum, ticks) => sum + Number(ticks), 0) / TICKS_A_SECOND;
}

/** A process may end at any moment. */
function procFile(pid: string, name: string): string {
  try {
    return readFileSync(`/proc/${pid}/${name}`, "utf8");
  } catch {
    return "";
  }
}

/** The counters now. `sandboxId` is part of the name of each host's cgroup. */
export function cpuCounters(sandboxId: string): CpuUse {
  const [, user, nice, system, idle, waiting, irq, softIrq] = readFileSync("/proc/stat", "utf8").split(/\s+/);
  const programs: Record<string, number> = {};
  for (const pid of readdirSync("/proc").filter((entry) => /^\d+$/.test(entry))) {
    if (!procFile(pid, "cgroup").includes(sandboxId)) continue;
    const [, name, rest] = /^\d+ \((.*)\) (.*)$/s.exec(procFile(pid, "stat")) ?? [];
    if (name && rest) programs[name] = (programs[name] ?? 0) + secondsIn(rest.split(" ").slice(11, 15));
  }
  return { busy: secondsIn([user, nice, system, irq, softIrq]), idle: secondsIn([idle, waiting]), programs };
}

/** Programs come largest first, down to a tenth of a second. */
export function cpuBetween(before: CpuUse, after: CpuUse): CpuUse {
  const programs = Object.entries(after.programs)
    .map(([name, seconds]) => [name, rounded(seconds - (before.programs[name] ?? 0))] as const)
    .filter(([, seconds]) => seconds >= 0.1)
    .sort(([, a], [, b]) => b - a);
  return {
    busy: rounded(after.busy - before.busy),
    idle: rounded(after.idle - before.idle),
    programs: Object.fromEntries(programs),
  };
}
