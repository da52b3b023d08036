import type { Blob, ImageName, ProgramName } from "../release/release.ts";
import type { EtcdBootstrap } from "../render/components/etcd.ts";
import type { CachedArtifact, ComponentName } from "../render/machine-config.ts";

export interface ObjectReference {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: { readonly name: string; readonly namespace?: string };
}

/**
 * One component's share of a step: `start` one that is not running, `update` files that need no restart,
 * or `restart` one that is running.
 */
export interface ComponentChange {
  readonly name: ComponentName;
  readonly how: "start" | "update" | "restart";
  readonly paths: readonly string[];
  readonly bootstrap?: EtcdBootstrap;
}

/** A group goes by its name, since what it is made from holds its pool's token. */
export type CloudAction =
  /** Applies the plan that OpenTofu saved. */
  | { readonly kind: "runOpenTofu" }
  | { readonly kind: "awaitController" }
  | { readonly kind: "addGroups" }
  /** With no `count`, it waits for as many Nodes as the group was made with. */
  | { readonly kind: "awaitGroup"; readonly group: string; readonly count?: number }
  | { readonly kind: "cordonGroup"; readonly group: string }
  | { readonly kind: "deleteGroup"; readonly group: string; readonly drained: readonly string[] }
  | { readonly kind: "nameInstances" }
  | { readonly kind: "forgetEndedInstances" };

/** Holds no file's content, so a plan can be saved and shown. */
export type Action =
  | AdoptionAction
  | AddonAction
  | CloudAction
  | RenewClaim
  | { readonly kind: "startMachines"; readonly names: readonly string[] }
  | { readonly kind: "record" }
  | { readonly kind: "hook"; readonly when: "before" | "after" }
  | { readonly kind: "installPrograms"; readonly programs: readonly ProgramName[] }
  | { readonly kind: "importImages"; readonly images: readonly ImageName[] }
  | { readonly kind: "importAddonImages"; readonly images: readonly string[] }
  | { readonly kind: "keepStock"; readonly add: readonly CachedArtifact[]; readonly remove: readonly string[] }
  | { readonly kind: "start"; readonly components: readonly ComponentChange[] }
  | { readonly kind: "awaitHealthy"; readonly components: readonly ComponentName[] }
  /** Restarts, waits for the new processes, and puts the previous files back if they fail. */
  | { readonly kind: "roll"; readonly components: readonly ComponentChange[]; readonly newKubelet?: boolean }
  | { readonly kind: "reconnectKubelet" }
  | {
      readonly kind: "tidy";
      readonly files: readonly string[];
      readonly programs: readonly string[];
      readonly images: readonly string[];
    }
  | { readonly kind: "addLearner"; readonly peerURL: string }
  | { readonly kind: "promoteLearner"; readonly peerURL: string }
  | { readonly kind: "removeMember"; readonly peerURL: string }
  | { readonly kind: "setAsideEtcdData" }
  | { readonly kind: "defragmentEtcd" }
  | { readonly kind: "liftEtcdAlarms" }
  | {
      readonly kind: "stageSnapshot";
      readonly snapshot: Blob;
      readonly bootstrap: EtcdBootstrap;
      readonly revision: number;
    }
  | { readonly kind: "halt"; readonly components: readonly ComponentName[] }
  | { readonly kind: "sweepProxyChains" }
  | { readonly kind: "adoptSnapshot" }
  | { readonly kind: "forgetOldMachines" }
  | { readonly kind: "backUp" }
  /** `inventoryFor` and `keep` shape the inventory: see `mergedInventory`. */
  | {
      readonly kind: "applyObjects";
      readonly objects: readonly ObjectReference[];
      readonly keep: readonly string[];
      readonly inventoryFor?: string;
    }
  | { readonly kind: "deleteObjects"; readonly objects: readonly ObjectReference[] }
  | { readonly kind: "shapeNodes"; readonly names: readonly string[] }
  /** For a worker that misses an upgrade. */
  | { readonly kind: "cordon" }
  | { readonly kind: "drain" }
  | { readonly kind: "awaitEvicted" }
  /** `kubernetes` is the version that its kubelet must report. */
  | { readonly kind: "awaitNode"; readonly kubernetes?: string }
  | { readonly kind: "runCommand"; readonly command: string }
  /** Waits for a new boot id, and then for whatever ran before to be healthy. */
  | { readonly kind: "reboot" }
  /** Tells a drained Node that it may reboot for its OS update. */
  | { readonly kind: "grantReboot" }
  | { readonly kind: "stopServing" }
  | { readonly kind: "uncordon" }
  | { readonly kind: "removeMachine"; readonly reachable: boolean }
  | { readonly kind: "deleteNode" }
  /** Its static pods start, and the DaemonSets' pods leave once its static API server serves, or else are killed at once. */
  | { readonly kind: "unhost"; readonly gently: boolean; readonly withoutApi?: boolean }
  /** The DaemonSets' pods start beside its static pods. */
  | { readonly kind: "host" }
  | { readonly kind: "awaitHosted" }
  | { readonly kind: "awaitRequiredPods" }
  /** Its static pods end, and their manifests are kept aside. */
  | { readonly kind: "park" }
  | { readonly kind: "dropCheckpoints" }
  | { readonly kind: "runCheckpoints" }
  | { readonly kind: "awaitControlPlane" }
  | { readonly kind: "forgetServingCertificate" }
  | { readonly kind: "settleKubelet" }
  | { readonly kind: "awaitPublishedBundle" }
  | { readonly kind: "awaitMountedCopies" }
  | { readonly kind: "replacePods"; readonly need: "ca" | "token"; readonly leavePods: boolean }
  | { readonly kind: "rewriteSecrets" }
  | { readonly kind: "reissueTokenSecrets" }
  | { readonly kind: "withdrawOldAuthorities" }
  /** The instances of `generations` have the stage's keys, whenever they joined. */
  | { readonly kind: "requireNewInstances"; readonly generations: readonly string[]; readonly advice: string }
  | { readonly kind: "awaitCluster"; readonly names: readonly string[] };

/** One file's or object's difference, for people. */
export interface Difference {
  /** A path, or `Kind namespace/name`. */
  readonly subject: string;
  readonly change: "add" | "change" | "remove";
  /** It was changed by hand, and not by the cluster file. */
  readonly drift?: boolean;
  /** Its content is never shown. */
  readonly secret?: boolean;
  /** Each starts with `+` or `-`. */
  readonly lines?: readonly string[];
}

/** What stops for a time. With `api` no API server serves; with `api-server` the others do. */
export type Interruption = "api" | "api-server" | "etcd-member" | "scheduling" | "vip" | "workloads";

export interface Step {
  readonly id: string;
  readonly machine?: string;
  readonly summary: string;
  readonly after: readonly string[];
  /** Such a step runs only while the lock is held and the rest of the cluster can carry the load. */
  readonly disrupts?: "etcd" | "api" | "workloads";
  /** What it stops in fact. For people: the gate goes by `disrupts`. */
  readonly interrupts?: readonly Interruption[];
  readonly action: Action;
  readonly differences?: readonly Difference[];
}

export interface Plan {
  readonly version: 1;
  readonly cluster: string;
  readonly kubernetes: string;
  /** The version that the cluster runs. Absent before the first install has finished. */
  readonly installed?: string;
  /** It is part of a takeover from kubeadm, or of undoing one. */
  readonly takeover?: "forward" | "back";
  /** Each comes after those that it names in `after`. */
  readonly steps: readonly Step[];
  /** Work that can be planned only once these steps are done. */
  readonly later: readonly string[];
  /** For the Nodes that ask to reboot for an OS update. The agents take these, and no command does. */
  readonly osReboots?: readonly Step[];
  /** Machines that the steps bring into the cluster. */
  readonly adds?: readonly string[];
  /** Machines that the steps take out of the cluster. */
  readonly removes: readonly string[];
  /** The claims whose local volumes go with those machines, as `NAMESPACE/NAME`. */
  readonly lostClaims?: readonly string[];
  /** The pods whose emptyDir volumes the drains delete, as `NAMESPACE/NAME`. */
  readonly lostEmptyDirs?: readonly string[];
  /** Machines that did not answer, and that the steps leave alone. */
  readonly unreachable: readonly string[];
  readonly warnings: readonly string[];
  /** Changes with the file, the state and the machines, so a saved plan can be found stale. */
  readonly fingerprint: string;
}

export type AddonAction =
  /** `objects` are by `identityOf`. */
  | { readonly kind: "applyAddon"; readonly addon: string; readonly objects: readonly string[] }
  | { readonly kind: "awaitAddon"; readonly addon: string }
  | {
      readonly kind: "pruneAddons";
      /** Whose records are then brought up to date. */
      readonly addons: readonly string[];
      readonly objects: readonly (ObjectReference & { readonly forced: boolean })[];
    };

export type AdoptionAction =
  | { readonly kind: "claimFromKubeadm" }
  | { readonly kind: "retireKubeadm" }
  | { readonly kind: "takeObjects"; readonly objects: readonly ObjectReference[] }
  | { readonly kind: "takeProxy" }
  | { readonly kind: "forgetKubeadm" }
  | { readonly kind: "putBackObjects"; readonly objects: readonly ObjectReference[]; readonly holdsPods: boolean }
  | { readonly kind: "swapProxy" }
  | { readonly kind: "giveBack"; readonly components: readonly ComponentName[] }
  | { readonly kind: "leaveToKubeadm" };

export interface RenewClaim {
  readonly kind: "renewClaim";
  readonly claim: string;
  readonly volume: string;
}
