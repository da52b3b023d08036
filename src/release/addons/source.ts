import type { Task } from "../../base/events.ts";
import type { Bundle } from "../bundle/format.ts";
import type { Pinning } from "../packages/pins.ts";
import type { Arch, Blob, Release } from "../release.ts";
import type { Online } from "../upstream/source.ts";

export interface AddonSourceOptions {
  /** Use only what is pinned and in the cache. */
  readonly offline?: boolean;
  /** Every image is wanted, even those that nodes would pull. */
  readonly bundling?: boolean;
}

/** Where addons' files and images come from. */
export interface AddonSource extends Pinning, AddonSourceOptions {
  readonly release: Release;
  /** Where there is one, it is the only source. */
  readonly bundle?: () => Bundle;
  online(): Promise<Online>;
  readonly task: Task;
}

/** An image that Bootkeel puts on machines. */
export interface LoadedImage {
  /** Its name in a bundle. */
  readonly identity: string;
  /** What containerd must list. The archive brings the first, and the others are given to it. */
  readonly storeNames: readonly [string, ...string[]];
  archive(arch: Arch, task: Task): Promise<Blob>;
}
