/** How a controller's schedule is going. Its agent writes this into its state folder, and `status` reads it. */
export interface ScheduleReport {
  readonly version: 1;
  /** When the newest backup that has reached every place was taken. */
  readonly takenAt?: string;
  /** Why the last attempt failed. */
  readonly failure?: string;
}

export const REPORT_FILE = "backups.json";

/** A report is rewritten at every attempt, so one that cannot be read counts as none. */
export function parseReport(text: string | undefined): ScheduleReport {
  try {
    const report = JSON.parse(text ?? "") as ScheduleReport;
    if (report.version === 1) return report;
  } catch {}
  return { version: 1 };
}
