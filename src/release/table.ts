import { BadInput } from "../base/errors.ts";
import { type Components, SERIES, type Series } from "../config/versions.ts";
import type { Capabilities } from "./release.ts";

/** `1.34` for `1.34.3`. */
export function minorOf(version: string): string {
  return version.split(".").slice(0, 2).join(".");
}

export function isExact(version: string): boolean {
  return version !== minorOf(version);
}

export function compareVersions(left: string, right: string): number {
  return left.localeCompare(right, "en", { numeric: true });
}

export function seriesOf(version: string): Series {
  const series = /^\d+\.\d+(\.\d+)?$/.test(version) ? SERIES[minorOf(version)] : undefined;
  if (series) return series;
  const minors = Object.keys(SERIES);
  throw new BadInput("release.unsupported-version", `Kubernetes ${version} is not in Bootkeel's release table`, {
    fix: `Choose a version from ${minors[0]} to ${minors.at(-1)}.`,
  });
}

/** Derived from the versions in use, so that a lock file's pins and the rendered configuration always agree. */
export function capabilitiesOf(kubernetes: string, components: Components): Capabilities {
  const since = (version: string, first: string): boolean => compareVersions(version, first) >= 0;
  return {
    authenticationConfigVersion: since(kubernetes, "1.34")
      ? "apiserver.config.k8s.io/v1"
      : "apiserver.config.k8s.io/v1beta1",
    refusesCgroupV1: since(kubernetes, "1.35"),
    containerdConfigVersion: since(components.containerd, "2.0") ? 3 : 2,
    corednsCacheDisable: since(components.coredns, "1.9.4"),
    etcdProbeEndpoints: since(components.etcd, "3.5.11"),
    etcdFeatureGates: since(components.etcd, "3.6"),
  };
}

/** A warning once upstream has stopped mending this version's minor. */
export function endOfLifeWarning(version: string, now: Date): string | undefined {
  const today = now.toISOString().slice(0, 10);
  const { endOfLife } = SERIES[minorOf(version)] ?? {};
  if (endOfLife === undefined || today <= endOfLife) return undefined;
  const [next] = Object.entries(SERIES).find(([, series]) => today <= series.endOfLife) ?? [];
  const advice = next ? `Upstream supports ${next} and later` : "A supported version needs a newer Bootkeel";
  return `Kubernetes ${minorOf(version)} reached its end of life on ${endOfLife}, and gets no more security fixes. ${advice}.`;
}
