import type { Cluster } from "../config/cluster.ts";
import type { UserValues } from "../config/loaded.ts";
import type { Machine } from "../config/machine.ts";
import type { Credentials } from "../pki/credentials.ts";
import type { LoadedImage } from "../release/addons/source.ts";
import type { Arch, Release } from "../release/release.ts";

export interface RenderInput {
  readonly cluster: Cluster;
  readonly values: UserValues;
  readonly machines: readonly Machine[];
  readonly release: Release;
  readonly credentials: Credentials;
  /** By machine name, primary family first. */
  readonly podRanges: Readonly<Record<string, readonly string[]>>;
  /** The smallest MTU between machines. */
  readonly linkMtu: number;
  readonly sharesKernel: boolean;
  /** Only in the first stage of a takeover, and the last of undoing one. */
  readonly hasKubeadmNodes?: boolean;
  /** The agent's bundled JavaScript. */
  readonly agentCode: string;
  /** The lock file, for scheduled backups. */
  readonly lockText?: string;
  readonly boot?: BootInput;
  readonly operator?: OperatorInput;
}

/** Render's further input where machines join with tokens. */
export interface BootInput {
  readonly clusterId: string;
  /** The bundled JavaScript with which a machine sets itself up. */
  readonly code: string;
  /** By `machine/NAME` or `pool/NAME`, for the workers that controllers serve. */
  readonly systems: Readonly<Record<string, System>>;
  readonly addonImages?: readonly AddonImage[];
}

export interface System {
  readonly arch: Arch;
  /** The Ignition config of its operating system, as JSON: users, updates and snippets. */
  readonly ignition: string;
}

/** An image that addons need on every machine. */
export type AddonImage = Omit<LoadedImage, "archive">;

/** By the JSON of an `{env}` or `{file}` reference. A secret that render only passes on is there as its digest. */
export type RecordedValues = Readonly<Record<string, string | { readonly sha256: string }>>;

/** Render's further input where the release operator is on. */
export interface OperatorInput {
  /** The bundled JavaScript of the operator and the node controller. */
  readonly code: string;
  readonly values: RecordedValues;
}
