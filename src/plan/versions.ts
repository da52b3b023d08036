import { BootkeelError } from "../base/errors.ts";

/** 34 for `1.34`, `1.34.3` or `v1.34.3`. */
export function minorOf(version: string): number {
  return Number(version.split(".")[1]);
}

/** The kubelet may be this many minor versions older than the API server. */
const KUBELET_SKEW = 3;

/** The minor versions between two, as `1.33`: the control plane may not skip any. */
export function hopsBetween(installed: string, wanted: string): string[] {
  const count = Math.max(0, minorOf(wanted) - minorOf(installed) - 1);
  return Array.from({ length: count }, (_, index) => `1.${minorOf(installed) + 1 + index}`);
}

export function refuseDowngrade(running: string, wanted: string, where: string): void {
  if (minorOf(wanted) >= minorOf(running)) return;
  throw new BootkeelError(
    "upgrade.downgrade",
    `the cluster runs ${running}, and Kubernetes cannot go back to ${wanted}`,
    {
      where,
      fix: `Set kubernetes.version to ${running} or later, or bring back an earlier backup with \`bootkeel backup restore\`.`,
      badInput: true,
    },
  );
}

/** For kubelets that this run cannot upgrade, because their machines do not answer. */
export function refuseKubeletSkew(kubelets: Readonly<Record<string, string>>, wanted: string): void {
  const behind = Object.entries(kubelets).filter(([, version]) => minorOf(wanted) - minorOf(version) > KUBELET_SKEW);
  if (behind.length === 0) return;
  throw new BootkeelError(
    "upgrade.skew",
    `${wanted} is more than ${KUBELET_SKEW} minor versions ahead of some kubelets`,
    {
      evidence: behind.map(([name, version]) => `${name} runs ${version}`),
      fix: "Bring those machines back and apply the present version first, or remove them.",
    },
  );
}

export function isNewer(version: string, than: string): boolean {
  return version.localeCompare(than, "en", { numeric: true }) > 0;
}

export function newest(versions: readonly string[]): string {
  return versions.reduce((best, version) => (isNewer(version, best) ? version : best), "");
}
