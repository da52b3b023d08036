/** Whose backups these are. The id keeps a new cluster of the same name from expiring an old one's. */
export interface Series {
  readonly cluster: string;
  readonly clusterId: string;
  /** The controller that makes them on a schedule. */
  readonly machine?: string;
}

const ENDING = ".backup";

export function seriesPrefix({ cluster, clusterId, machine }: Series): string {
  return `${cluster}-${clusterId.slice(0, 8)}-${machine ? `${machine}-` : ""}`;
}

/** Such as `prod-1f2e3d4c-c1-20250102T030405Z.backup`. */
export function backupName(series: Series, takenAt: Date): string {
  return `${seriesPrefix(series)}${takenAt.toISOString().replace(/[-:]|\.\d+/g, "")}${ENDING}`;
}

export interface NamedBackup {
  readonly name: string;
  readonly takenAt: Date;
}

/** The series' backups among `names`, newest first, without any that a wrong clock has dated after `now`. */
export function backupsAmong(names: readonly string[], series: Series, now: Date): NamedBackup[] {
  return names
    .map((name) => {
      const stamp = name.slice(seriesPrefix(series).length, -ENDING.length);
      return { name, takenAt: new Date(stamp.replace(/^(\d{4})(\d\d)(\d\dT\d\d)(\d\d)/, "$1-$2-$3:$4:")) };
    })
    .filter(({ name, takenAt }) => takenAt <= now && name === backupName(series, takenAt))
    .sort((a, b) => b.takenAt.getTime() - a.takenAt.getTime());
}
