// What the library promises. These are written out apart from the internal types, which the compiler holds to them,
// so that no change inside can widen or break the promise unseen.
import type { ProgressEvent } from "../base/events.ts";

/** A checked cluster file, from `defineCluster` or `loadCluster`. */
export interface Cluster {
  readonly name: string;
  /** Relative paths, the lock file and the state folder start here. */
  readonly directory: string;
  readonly warnings: readonly string[];
}

export interface Options {
  /** The default is `.bootkeel/NAME` in the cluster's directory. */
  readonly stateDirectory?: string;
  /** Forbids any change to the lock file. */
  readonly locked?: boolean;
  readonly signal?: AbortSignal;
  readonly onEvent?: (event: ProgressEvent) => void;
}

export interface AdoptOptions extends Options {
  /** The cluster file to write. The default is `cluster.yaml`. */
  readonly file?: string;
  /** The default is kubeadm's `clusterName`. */
  readonly name?: string;
  /** As `kubernetes.source`. */
  readonly source?: string;
  /** As `platform.ssh`. Relative paths start from the cluster file's folder. */
  readonly ssh?: {
    readonly port?: number;
    readonly identityFile?: string;
    readonly jump?: string;
    readonly configFile?: string;
    readonly sudoPassword?: { readonly env: string } | { readonly file: string };
  };
}

export interface Adopted {
  readonly file: string;
  readonly name: string;
  readonly kubernetes: string;
  readonly machines: readonly { readonly name: string; readonly role: string; readonly address: string }[];
  /** Files that were copied from the machines, and are kept out of git. */
  readonly copies: readonly string[];
  /** Where the file turns off a default of Bootkeel's that might break what runs. */
  readonly loosened: readonly { readonly key: string; readonly effect: string; readonly tighten: string }[];
  /** What else the takeover changes. */
  readonly notes: readonly string[];
  /** What the file cannot express. It lists these, and is refused until they have been deleted from it. */
  readonly unresolved: readonly string[];
}

export interface PlanOptions extends Options {
  /** Touch this machine and no other. */
  readonly only?: string;
}

export interface ApplyOptions extends PlanOptions {
  /** Is shown the plan, if it has steps, and says whether to run it. Without it, the plan is run. */
  readonly confirm?: (plan: Plan) => boolean | Promise<boolean>;
  /** A plan made earlier. If it has gone stale, nothing is changed. */
  readonly plan?: Plan;
  /** The machines and pools that may be taken out of the cluster. */
  readonly allowRemove?: readonly string[];
  /** The claims that may lose their data, as `NAMESPACE/NAME`. Each then gets an empty volume. */
  readonly allowVolumeLoss?: readonly string[];
}

export interface RenderOptions extends Options {
  /** The folder to write to. */
  readonly out: string;
  readonly includeSecrets?: boolean;
}

export interface UserKubeconfigOptions extends Options {
  readonly user: string;
  readonly groups?: readonly string[];
  /** How long it lasts. The default is `8h`. */
  readonly ttl?: string;
}

export interface LoadImagesOptions extends Options {
  /** The default is every machine that runs pods. */
  readonly machines?: readonly string[];
}

export interface BackupOptions extends Options {
  /** A new file, or a folder. The default is the working folder. */
  readonly out?: string;
}

export interface FetchBackupOptions extends BackupOptions {
  /** As `listBackups` gives it. The default is the newest. */
  readonly name?: string;
}

export interface BackupFile {
  readonly path: string;
  readonly bytes: number;
}

export interface ListedBackup {
  readonly name: string;
  readonly takenAt: string;
  readonly bytes: number;
  /** A copy with no `machine` is in the bucket or on this computer. */
  readonly copies: readonly { readonly machine?: string; readonly path: string }[];
  /** It is of an earlier cluster that had this one's name. */
  readonly earlierCluster: boolean;
}

export interface RestoreOptions extends Options {
  /** Is shown what will happen, and says whether to go on. Without it, the restore goes ahead. */
  readonly confirm?: (plan: RestorePlan) => boolean | Promise<boolean>;
  /** The machines that may be wiped, and the pools that may have left the file. */
  readonly allowRemove?: readonly string[];
  /** The claims that may lose their data with a wiped machine, as `NAMESPACE/NAME`. */
  readonly allowVolumeLoss?: readonly string[];
}

export interface RestorePlan {
  /** All that was written to the API since then is lost. */
  readonly takenAt: string;
  /** The machines that hold the cluster now, and go back in time. */
  readonly rewinds: readonly string[];
  /** Blank machines, which are set up. */
  readonly installs: readonly string[];
  /** Machines that hold the cluster, and are not in the file as they were. */
  readonly wipes: readonly string[];
  /** Workers that do not answer, and are left alone. */
  readonly unreachable: readonly string[];
}

export interface Restored extends RestorePlan {
  /** The claims that are back without their volumes' data, as `NAMESPACE/NAME`. */
  readonly lostClaims: readonly string[];
}

export type RotateTarget = "certificates" | "ca" | "service-account" | "encryption" | "admin" | "all" | "resume";

export interface RotateOptions extends Options {
  /** With `ca`: the CAs to replace, such as `etcd`. The default is all. */
  readonly authorities?: readonly string[];
  /** Is shown what will happen, and says whether to go on. Without it, the rotation is run. */
  readonly confirm?: (plan: RotationPlan) => boolean | Promise<boolean>;
  /** Stops after one of the three stages, to hand out kubeconfigs in between. */
  readonly oneStage?: boolean;
  /** Goes on although some pods, which no rolling update replaces, may lose the API. */
  readonly leavePods?: boolean;
}

export interface RotationPlan {
  /** A sentence each. */
  readonly effects: readonly string[];
  /** What `apply` would do now. A rotation does that too. */
  readonly pending: readonly Step[];
}

export interface RotateResult {
  /** With `oneStage`: the stage that it stopped after. `resume` goes on from there. */
  readonly pausedAfter?: "trust-both" | "use-new" | "drop-old";
  /** Kubeconfigs that were handed out earlier no longer work, or soon will not. */
  readonly kubeconfigChanged: boolean;
}

export interface Plan {
  readonly version: 1;
  readonly cluster: string;
  readonly kubernetes: string;
  /** The version that the cluster runs. Absent before the first install has finished. */
  readonly installed?: string;
  /** Each comes after those that it names in `after`. */
  readonly steps: readonly Step[];
  /** Work that can be planned only once these steps are done. */
  readonly later: readonly string[];
  /** For the Nodes that ask to reboot for an OS update. The agents take these, and `apply` does not. */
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
  /** Changes with the file, the state and the machines. */
  readonly fingerprint: string;
}

/** Its id and summary are for joining and showing, and may be worded otherwise in another version. */
export interface Step {
  readonly id: string;
  readonly machine?: string;
  readonly summary: string;
  readonly after: readonly string[];
  /** Which safety checks precede it. */
  readonly disrupts?: "etcd" | "api" | "workloads";
  /** What it stops for a time. With `api` no API server serves; with `api-server` the others do. */
  readonly interrupts?: readonly ("api" | "api-server" | "etcd-member" | "scheduling" | "vip" | "workloads")[];
  readonly differences?: readonly Difference[];
}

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

export interface Status {
  /** There are no `problems`. */
  readonly healthy: boolean;
  readonly machines: readonly {
    readonly name: string;
    readonly role: "control-plane" | "worker" | "etcd";
    readonly address: string;
    /** Absent if the API does not answer, or has no such Node. */
    readonly node?: { readonly ready: boolean; readonly cordoned: boolean; readonly kubelet?: string };
  }[];
  readonly problems: readonly string[];
  readonly warnings: readonly string[];
}

export interface CheckResult {
  readonly passed: boolean;
  /** One for each layer, from the bottom up. One above a fault is `skipped`. */
  readonly findings: readonly {
    readonly layer: string;
    readonly summary: string;
    readonly result: "passed" | "failed" | "skipped";
    readonly evidence: readonly string[];
    readonly fix?: string;
  }[];
}
