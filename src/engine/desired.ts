import type { Cluster } from "../config/cluster.ts";
import type { Machine } from "../config/machine.ts";
import type { KubeObject } from "../kube/objects.ts";
import type { Release } from "../release/release.ts";
import type { ResolvedAddons } from "../render/addons/resolved.ts";
import { NO_ADDONS } from "../render/addons/resolved.ts";
import { etcdPeerUrl } from "../render/components/etcd.ts";
import type { Inventory } from "../render/inventory.ts";
import type { Component, ComponentName, MachineConfig } from "../render/machine-config.ts";
import type { ObjectReference } from "./step.ts";

export { digestOf } from "../render/components/component.ts";

/** What the machines should be. */
export interface DesiredMachines {
  readonly cluster: Cluster;
  readonly clusterId: string;
  readonly release: Release;
  /** Those that stay, as far as the run knows of them. */
  readonly machines: readonly Machine[];
  /** For those of them that the run may configure. */
  readonly configs: readonly MachineConfig[];
  /** Machines that hold this cluster and must stop doing so. */
  readonly leaving?: readonly Machine[];
  /** Undefined where addons play no part, as in a restore. Their images are then left alone. */
  readonly addons?: ResolvedAddons;
}

/** What the cluster should be. */
export interface Desired extends DesiredMachines {
  readonly leaving: readonly Machine[];
  /** In the order of applying. */
  readonly objects: readonly KubeObject[];
  /** Undefined for a run that shapes no Node. */
  readonly inventory?: Inventory;
  /** For the release operator, which removes only what this earlier release had, and cannot write the state. */
  readonly updatesFrom?: Pick<Desired, "release" | "objects">;
  /** The platform deletes a machine that leaves, with its disk. */
  readonly ownsMachines?: boolean;
  /** The state folder as controllers should hold it. Undefined while it has changes that are not saved. */
  readonly stateCopyDigest?: string;
  /** The version that the cluster last fully ran. Undefined until the first install has finished. */
  readonly installed?: string;
  /** In a takeover: kubeadm's objects as `adopt` read them. */
  readonly kubeadmObjects?: readonly KubeObject[];
  /** Why certificates are issued again, by leaf id. */
  readonly reissued?: Readonly<Record<string, string>>;
}

export function everyMachine({ machines, leaving = [] }: DesiredMachines): Machine[] {
  return [...machines, ...leaving];
}

export function peerURLOf(machine: Machine): string {
  return etcdPeerUrl(machine.address);
}

/** A member has no name until it has started, so its peer URL tells whose it is. */
export function memberOf<Member extends { readonly peerURL: string }>(
  members: readonly Member[] | undefined,
  machine: Machine,
): Member | undefined {
  return members?.find(({ peerURL }) => peerURL === peerURLOf(machine));
}

export function componentOf(config: MachineConfig, name: ComponentName): Component | undefined {
  return config.components.find((component) => component.name === name);
}

export function objectKey({ kind, metadata }: ObjectReference): string {
  return `${kind} ${metadata.namespace ? `${metadata.namespace}/` : ""}${metadata.name}`;
}

export function referenceTo({ apiVersion, kind, metadata: { name, namespace } }: ObjectReference): ObjectReference {
  return { apiVersion, kind, metadata: namespace ? { name, namespace } : { name } };
}

export function addonStoreNames({ addons = NO_ADDONS }: Desired): string[] {
  return addons.images.flatMap(({ storeNames }) => storeNames);
}
