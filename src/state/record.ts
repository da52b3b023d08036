import { isDeepStrictEqual } from "node:util";
import type { JsonObject } from "../base/json.ts";
import type { Machine } from "../config/machine.ts";

/** Format 2 only adds fields. A reader of format 1 would pass over them, and so over a takeover or a removed recipient. */
export const STATE_VERSION = 2;

/** What must be remembered between runs and cannot be read from the cluster file. None of it is secret. */
export interface ClusterRecord {
  /** Every machine that may hold this cluster. Of its settings only `ssh` is kept. */
  readonly machines: readonly Machine[];
  /** By machine name, primary family first. */
  readonly podRanges: Readonly<Record<string, readonly string[]>>;
  readonly linkMtu?: number;
  /** Every machine is a container that cannot change its kernel's settings. */
  readonly sharesKernel?: boolean;
  /** Whether the controllers take workloads. A first worker does not change that. */
  readonly controllersSchedulable?: boolean;
  /** An adopted cluster lacks this, as does one from before SELinux confinement. They are confined only if the file asks. */
  readonly confinedFromStart?: boolean;
  /** Settings that cannot change once the cluster is installed. */
  readonly fixed?: JsonObject;
  /** As the last file that said so had it. */
  readonly deletionProtection?: boolean;
  /** The addresses of the etcd machines that the API servers were given, while the cluster has others. */
  readonly etcdKnownToApi?: readonly string[];
  /** The version of an upgrade that has begun and not finished. */
  readonly upgradingTo?: string;
  /** The last of the release operator's records that `installed` and `upgradingTo` take account of. */
  readonly updateSerial?: number;
  /** The second recipient that `apply` added. */
  readonly recovery?: Recovery;
  /** By age public key. */
  readonly recipientNames?: Readonly<Record<string, string>>;
  readonly formerRecipients?: readonly FormerRecipient[];
  /** From `adopt` until the first upgrade or rotation. */
  readonly adoption?: Adoption;
  readonly installed?: {
    readonly kubernetes: string;
    readonly etcd: string;
    readonly origin: "upstream" | "packages";
  };
}

/** A takeover goes through the first three, and undoing it through the three after `done`. */
export type AdoptionStage = "machines" | "encrypt" | "seal" | "done" | "unseal" | "decrypt" | "give-back" | "restored";

/** A cluster that kubeadm made. */
export interface Adoption {
  readonly stage: AdoptionStage;
  /** The version that kubeadm left. */
  readonly kubernetes: string;
  /** By machine: a digest of the configuration that `adopt` read. */
  readonly digests: Readonly<Record<string, string>>;
  /** When the first of kubeadm's certificates ends. Absent where there is no way back. */
  readonly undoableUntil?: string;
}

export interface Recovery {
  readonly recipient: string;
  /** Its key was written on a CI runner, where it may not have lasted. */
  readonly onRunner: boolean;
}

export interface FormerRecipient {
  readonly recipient: string;
  /** The digests of the keys that it could read. */
  readonly knew: readonly string[];
}

/** A takeover from kubeadm, or its undoing, has yet to end. */
export function isChangingHands({ adoption }: ClusterRecord): boolean {
  return adoption !== undefined && adoption.stage !== "done";
}

/** What a new state folder starts with. */
export const EMPTY_RECORD: ClusterRecord = { machines: [], podRanges: {}, confinedFromStart: true };

/** Drops machines' other settings, which may hold the text of users' files and hooks. */
export function storedRecord(record: ClusterRecord): ClusterRecord {
  const machines = record.machines.map((machine) => ({
    ...machine,
    settings: machine.settings.ssh ? { ssh: machine.settings.ssh } : {},
  }));
  return { ...record, machines };
}

export function sameRecord(a: ClusterRecord, b: ClusterRecord): boolean {
  return isDeepStrictEqual(JSON.parse(JSON.stringify(storedRecord(a))), JSON.parse(JSON.stringify(storedRecord(b))));
}
