import { rm } from "node:fs/promises";
import { join } from "node:path";
import { BootkeelError } from "../../base/errors.ts";
import { readIfPresent, replaceFile } from "../../base/files.ts";
import { inTurn } from "../../base/in-turn.ts";
import { jsonObjectIn } from "../../base/json.ts";
import { isPast, type StageReport } from "../../boot/server/ticket.ts";
import type { StateFolder } from "../../state/folder.ts";

const FILE_NAME = "boot.json";

export interface MachineProgress extends StageReport {
  /** It once got past waiting for etcd. A machine that resumes goes through the stages again. */
  readonly sawEtcd?: boolean;
}

interface ProgressFile {
  readonly version: 1;
  readonly clusterId: string;
  readonly machines: Readonly<Record<string, MachineProgress>>;
}

/** What machines have told `serve`. It is on disk so that a token stays spent when `serve` starts again. */
export interface Progress {
  readonly machines: ReadonlyMap<string, MachineProgress>;
  /** Resolves once it is on disk. */
  note(name: string, report: StageReport): Promise<void>;
}

export async function openProgress({ directory, clusterId }: StateFolder): Promise<Progress> {
  const path = join(directory, FILE_NAME);
  const stored = parse(await readIfPresent(path), path);
  const machines = new Map(Object.entries(stored?.clusterId === clusterId ? stored.machines : {}));
  const save = inTurn(() => {
    const file: ProgressFile = { version: 1, clusterId, machines: Object.fromEntries(machines) };
    return replaceFile(path, `${JSON.stringify(file, null, 2)}\n`);
  });
  return {
    machines,
    note(name, report) {
      const before = machines.get(name);
      const sawEtcd = before?.sawEtcd || isPast(report.stage, "etcd");
      if (before?.stage !== "done") machines.set(name, { ...report, ...(sawEtcd && { sawEtcd }) });
      return save();
    },
  };
}

export function discardProgress({ directory }: StateFolder): Promise<void> {
  return rm(join(directory, FILE_NAME), { force: true });
}

function parse(text: string | undefined, where: string): ProgressFile | undefined {
  if (text === undefined) return undefined;
  const file = jsonObjectIn(text) as ProgressFile | undefined;
  if (!file) {
    throw new BootkeelError("boot.damaged-record", "the record of which machines have joined is not valid JSON", {
      where,
      fix: "Restore it. If it is deleted, tokens that were spent work again until they expire or the install ends.",
    });
  }
  if (file.version === 1) return file;
  throw new BootkeelError("boot.newer-format", `it has format ${file.version}, and this Bootkeel reads format 1`, {
    where,
    fix: "Upgrade Bootkeel.",
  });
}
