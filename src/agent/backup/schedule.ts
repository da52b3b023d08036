import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseReport, REPORT_FILE, type ScheduleReport } from "../../backup/report.ts";
import { BootkeelError, messageOf } from "../../base/errors.ts";
import { readIfPresent } from "../../base/files.ts";
import type { RoleContext } from "../reconciler.ts";
import { replaceFile } from "../system.ts";

const RETRY_MS = 60_000;
/** Timers follow neither a corrected clock nor a suspended machine. */
const LONGEST_SLEEP_MS = 3_600_000;

/** Calls `attempt`, which gives the time of the newest backup, whenever one may be due. */
export async function runSchedule(
  { log, signal }: RoleContext,
  everyMs: number,
  stateDirectory: string,
  attempt: () => Promise<string>,
): Promise<void> {
  const path = join(stateDirectory, REPORT_FILE);
  let report: ScheduleReport = parseReport(await readIfPresent(path));
  // The first wait keeps a backup out of the way of an install or a reboot.
  let waitMs = Math.min(everyMs, RETRY_MS);
  while (await sleep(waitMs, true, { signal }).catch(() => false)) {
    try {
      const takenAt = await attempt();
      if (takenAt !== report.takenAt) log.info(`stored the backup of ${takenAt}`);
      report = { version: 1, takenAt };
      waitMs = Math.min(Math.max(Date.parse(takenAt) + everyMs - Date.now(), 1000), LONGEST_SLEEP_MS);
    } catch (error) {
      const said = error instanceof BootkeelError ? error.evidence.join("; ") : messageOf(error);
      report = { ...report, failure: said.replace(/^<4>backup: /, "") };
      log.failure(report.failure);
      waitMs = Math.min(everyMs, RETRY_MS);
    }
    await replaceFile(path, JSON.stringify(report)).catch(log.failure);
  }
}
