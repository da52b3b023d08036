import type { Task } from "../base/events.ts";
import type { Cluster } from "../config/cluster.ts";
import type { Bundle } from "./bundle/format.ts";
import { type ArtifactSource, IMAGE_NAMES, type ImageName, type Release } from "./release.ts";

export function imagesNeededBy(cluster: Cluster): readonly ImageName[] {
  const floats = cluster.controlPlane.vip !== undefined || cluster.addons.loadBalancer !== undefined;
  return IMAGE_NAMES.filter((name) => name !== "keepalived" || floats);
}

/** One place that releases come from. Versions are `1.34` or `1.34.3`. */
export interface Source {
  /** Offline. Names are final only once `resolve` has pinned the version. */
  describe(version: string): Release;
  resolve(version: string, task: Task): Promise<Release>;
  artifacts(release: Release): ArtifactSource;
  readonly bundle?: () => Bundle;
}

export function byName<Name extends string, T>(names: readonly Name[], make: (name: Name) => T): Record<Name, T> {
  return Object.fromEntries(names.map((name) => [name, make(name)])) as Record<Name, T>;
}
