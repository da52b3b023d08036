import { BadInput, BootkeelError } from "../base/errors.ts";
import { compareVersions, minorOf } from "./table.ts";

/** The kubelet may be this many minor versions older than the API server. */
const KUBELET_SKEW = 3;
/** The oldest patch of a minor from which etcd may go on to the next. */
const ETCD_STEPPING_STONES: Readonly<Record<string, string>> = { "3.5": "3.5.32", "3.6": "3.6.11" };

/** Why members on etcd `fromVersion` cannot be restarted on `toVersion`, if they cannot. */
export function etcdUpgradeProblem(fromVersion: string, toVersion: string): string | undefined {
  const [fromMajor, fromMinor = 0] = fromVersion.split(".").map(Number);
  const [toMajor, toMinor = 0] = toVersion.split(".").map(Number);
  if (minorOf(fromVersion) === minorOf(toVersion)) return undefined;
  if (compareVersions(toVersion, fromVersion) < 0) {
    return `etcd ${toVersion} cannot run on the data of ${fromVersion}, a newer minor version`;
  }
  if (fromMajor !== toMajor || toMinor > fromMinor + 1) {
    return `etcd goes up one minor version at a time, so ${fromVersion} cannot go straight to ${toVersion}`;
  }
  const stone = ETCD_STEPPING_STONES[minorOf(fromVersion)];
  if (stone && compareVersions(fromVersion, stone) < 0) {
    return `etcd ${fromVersion} must reach ${stone} or later before it goes to ${toVersion}`;
  }
  return undefined;
}

/** How many minor versions `to` is ahead of `from`. Either may be spelled `1.34`, `1.34.3` or `v1.34.3`. */
export function minorsBetween(from: string, to: string): number {
  return Number(to.split(".")[1]) - Number(from.split(".")[1]);
}

export function newest(versions: readonly string[]): string {
  return [...versions].sort(compareVersions).at(-1) ?? "";
}

/** The minor versions between two, as `1.33`: the control plane may not skip any. */
export function hopsBetween(installed: string, wanted: string): string[] {
  const [major, minor] = installed.split(".");
  const length = Math.max(0, minorsBetween(installed, wanted) - 1);
  return Array.from({ length }, (_, index) => `${major}.${Number(minor) + 1 + index}`);
}

export function refuseDowngrade(running: string, wanted: string, where: string): void {
  if (minorsBetween(running, wanted) >= 0) return;
  const message = `the cluster runs ${running}, and Kubernetes cannot go back to ${wanted}`;
  throw new BadInput("upgrade.downgrade", message, {
    where,
    fix: `Set kubernetes.version to ${running} or later, or bring back an earlier backup with \`bootkeel backup restore\`.`,
  });
}

/** For kubelets that this run cannot upgrade, because their machines do not answer. */
export function refuseKubeletSkew(kubelets: Readonly<Record<string, string>>, wanted: string): void {
  const behind = Object.entries(kubelets).filter(([, version]) => minorsBetween(version, wanted) > KUBELET_SKEW);
  if (behind.length === 0) return;
  const message = `${wanted} is more than ${KUBELET_SKEW} minor versions ahead of some kubelets`;
  throw new BootkeelError("upgrade.skew", message, {
    evidence: behind.map(([name, version]) => `${name} runs ${version}`),
    fix: "Bring those machines back and apply the present version first, or remove them.",
  });
}

/** A warning for each API that `target` removes and that an API server's metrics show to be in use. */
export function removedApisIn(metrics: string, target: string): string[] {
  return [...metrics.matchAll(/^apiserver_requested_deprecated_apis\{(.*)\} 1$/gm)].flatMap(([, labels = ""]) => {
    const label = (name: string): string => new RegExp(`\\b${name}="([^"]*)"`).exec(labels)?.[1] ?? "";
    const removed = label("removed_release");
    if (removed === "" || minorsBetween(removed, target) < 0) return [];
    const api = [label("group"), label("version")].filter(Boolean).join("/");
    return [
      `Something still uses ${label("resource")} of ${api}, which Kubernetes ${removed} removes. The audit log names the client.`,
    ];
  });
}
