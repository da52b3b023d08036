import type { BootkeelError } from "../base/errors.ts";
import type { AddonOptions } from "../config/cluster.ts";
import type { KubeObject } from "../kube/objects.ts";
import type { Node } from "../kube/types.ts";
import type { Arch } from "../release/release.ts";
import type { EtcdBootstrap } from "../render/components/etcd.ts";
import type { KubeadmFacts } from "./adopt/kubeadm-machine.ts";
import type { LockRecord } from "./lock/record.ts";
import type { MachineRecord } from "./machine/install-manifest.ts";
import type { UpdateSummary } from "./operator/updates.ts";
import type { ObjectReference } from "./step.ts";

export interface ObservedFile {
  readonly sha256: string;
  readonly mode: number;
  /** It holds, or once held, a secret. */
  readonly secret: boolean;
}

export interface MachineFacts {
  /** Undefined for one that Kubernetes is not offered on, which preflight reports. */
  readonly arch?: Arch;
  readonly record?: MachineRecord;
  readonly lock?: LockRecord;
  /** Bootkeel's files that exist, by path. */
  readonly files: Readonly<Record<string, ObservedFile>>;
  /** The revision that each running component was started with, by name. */
  readonly running: Readonly<Record<string, string>>;
  /** Why containerd does not serve the kubelet, if it does not. */
  readonly runtimeProblem?: string;
  /** Units of ours that would not start at boot. */
  readonly disabledUnits: readonly string[];
  /** Folders of complete programs. */
  readonly programs: readonly string[];
  /** Store names. Empty while containerd is down. */
  readonly images: readonly string[];
  /** The ids of what it keeps for new workers. */
  readonly stock?: readonly string[];
  readonly etcdBootstrap?: EtcdBootstrap;
  /** It is a container: kernel-wide settings are read-only. */
  readonly sharesKernel: boolean;
  readonly hasEtcdData: boolean;
  /** What etcd said as it last ended, if that blames its own data. */
  readonly etcdDamage?: string;
  readonly stateCopyDigest?: string;
  readonly update?: UpdateSummary;
  /** kubeadm runs it, or did until a takeover that can still be undone. */
  readonly kubeadm?: KubeadmFacts;
  /** A `before` hook ran and its `after` did not. */
  readonly hookPending: boolean;
}

/** Unreachable never means empty. */
export type ObservedMachine =
  | { readonly reachable: true; readonly facts: MachineFacts }
  | { readonly reachable: false; readonly error: BootkeelError };

export interface ObservedMember {
  readonly name: string;
  readonly peerURL: string;
  readonly learner: boolean;
  /** It has served at least once, so it had data. */
  readonly started: boolean;
  /** The whole cluster's. While there is any, etcd refuses writes. */
  readonly alarms?: readonly ("NOSPACE" | "CORRUPT")[];
  /** Its keys differ from the majority's. */
  readonly diverged?: boolean;
}

export interface ObservedApi {
  /** Bootkeel's objects that are not as rendered, by `objectKey`. Those that are missing have no `live`. */
  readonly differing: Readonly<Record<string, ObjectDifference>>;
  /** Bootkeel's objects that are no longer rendered. */
  readonly orphaned: readonly KubeObject[];
  /** Undefined where neither the file nor the cluster has any. */
  readonly addons?: ObservedAddons;
  /** Why agents take no new inventory, with the fix. */
  readonly inventoryProblem?: string;
  readonly nodes: readonly Node[];
  /** Whether cluster DNS and kube-proxy have finished rolling out. */
  readonly settled: boolean;
  /** The controllers whose API servers are ready. */
  readonly serving: readonly string[];
  /** The newest version among the API servers that answered. */
  readonly version: string;
}

export interface ObjectDifference {
  readonly missing: boolean;
  readonly drift: boolean;
  readonly lines: readonly string[];
}

export interface Observed {
  readonly machines: Readonly<Record<string, ObservedMachine>>;
  /** Undefined when no member answers. */
  readonly members?: readonly ObservedMember[];
  /** Undefined when no API server answers. */
  readonly api?: ObservedApi;
}

export const BLANK_FACTS: MachineFacts = {
  files: {},
  running: {},
  disabledUnits: [],
  programs: [],
  images: [],
  sharesKernel: false,
  hasEtcdData: false,
  hookPending: false,
};

export function factsOf(observed: Pick<Observed, "machines">, name: string): MachineFacts | undefined {
  const machine = observed.machines[name];
  return machine?.reachable ? machine.facts : undefined;
}

/** The kubelets' versions, by Node, on machines that did not answer or are not Bootkeel's to ask. */
export function silentKubelets({ machines, api }: Observed): Record<string, string> {
  const silent = api?.nodes.filter(({ metadata }) => !factsOf({ machines }, metadata.name)) ?? [];
  return Object.fromEntries(
    silent.flatMap(({ metadata, status }) =>
      status?.nodeInfo?.kubeletVersion ? [[metadata.name, status.nodeInfo.kubeletVersion]] : [],
    ),
  );
}

export interface Orphan {
  readonly addon: string;
  readonly object: ObjectReference;
  /** Its addon says `prune: all`. */
  readonly forced: boolean;
  /** Why it stays. */
  readonly kept?: string;
}

export interface ObservedAddons {
  readonly records: readonly AddonRecord[];
  /** The objects that are not as rendered, by `identityOf`. */
  readonly differing: Readonly<Record<string, ObjectDifference>>;
  /** What exists and has left the file. */
  readonly orphaned: readonly Orphan[];
}

/** What an addon has put in the cluster. An object is listed before it is made, so that a killed run loses none. */
export interface AddonRecord {
  readonly version: 1;
  readonly name: string;
  readonly prune: AddonOptions["prune"];
  readonly objects: readonly ObjectReference[];
  /** The last that was seen to be ready. */
  readonly revision?: string;
  /** A run has begun to change it, and has not seen it ready. */
  readonly unfinished?: boolean;
  /** Its objects in the cluster may hold a secret, even if the file has since lost its `secretValues`. */
  readonly secret?: boolean;
}
