import { BadInput } from "./base/errors.ts";
import { toYaml } from "./base/yaml.ts";
import type { CustomPlatform } from "./config/custom-platform.ts";
import { clusterFromObject, loadCluster as loadFiles } from "./config/load.ts";
import type { LoadedCluster } from "./config/loaded.ts";
import type { ClusterFile } from "./library/cluster-file.ts";
import type {
  Adopted,
  AdoptOptions,
  ApplyOptions,
  BackupFile,
  BackupOptions,
  CheckResult,
  Cluster,
  FetchBackupOptions,
  ListedBackup,
  LoadImagesOptions,
  Options,
  Plan,
  PlanOptions,
  RenderOptions,
  Restored,
  RestoreOptions,
  RotateOptions,
  RotateResult,
  RotateTarget,
  Status,
  UserKubeconfigOptions,
} from "./library/types.ts";
import { adopt as adoptCluster } from "./operations/adopt/index.ts";
import { undoAdoption as giveBack } from "./operations/adopt/undo.ts";
import { apply as applyCluster } from "./operations/apply.ts";
import { createBackup as createArchive } from "./operations/backup/create.ts";
import { fetchBackup as fetchArchive } from "./operations/backup/fetch.ts";
import { listBackups as listArchives } from "./operations/backup/list.ts";
import { restoreBackup as restoreArchive } from "./operations/backup/restore.ts";
import { check as checkCluster } from "./operations/check/index.ts";
import { destroy as destroyCluster } from "./operations/destroy/index.ts";
import { loadImages as loadOnMachines } from "./operations/image/load.ts";
import { kubeconfig as kubeconfigOf } from "./operations/kubeconfig/admin.ts";
import { userKubeconfig as kubeconfigOfUser } from "./operations/kubeconfig/user.ts";
import { plan as planCluster } from "./operations/plan.ts";
import { render as renderCluster } from "./operations/render/index.ts";
import { rotate as rotateKeys } from "./operations/rotate/index.ts";
import { targetOf } from "./operations/rotate/target.ts";
import { shownPlan, shownStep } from "./operations/session/shown-plan.ts";
import type { ConfirmOptions } from "./operations/session/types.ts";
import { status as statusOf } from "./operations/status/index.ts";

export { BootkeelError, ErrorList } from "./base/errors.ts";
export type { ProgressEvent } from "./base/events.ts";
export type { CustomMachine, CustomPlatform, CustomPlatformContext } from "./config/custom-platform.ts";
export type { Addon, ClusterFile } from "./library/cluster-file.ts";
export type * from "./library/types.ts";

const loadedClusters = new WeakMap<Cluster, LoadedCluster>();

function handleOf(loaded: LoadedCluster): Cluster {
  const cluster = Object.freeze({ name: loaded.cluster.name, directory: loaded.directory, warnings: loaded.warnings });
  loadedClusters.set(cluster, loaded);
  return cluster;
}

function opened(cluster: Cluster): LoadedCluster {
  const loaded = loadedClusters.get(cluster);
  if (loaded) return loaded;
  const fix = "Pass what defineCluster or loadCluster gave.";
  throw new BadInput("usage.invalid", "this is not a checked cluster", { fix });
}

/** Checks a cluster file given as an object. Its directory is the current one unless another is given. */
export function defineCluster(file: ClusterFile, options: { readonly directory?: string } = {}): Cluster {
  return handleOf(clusterFromObject({ apiVersion: "bootkeel/v1", kind: "Cluster", ...file }, options.directory ?? "."));
}

/** Reads and checks a cluster file, with any later ones merged over it. */
export async function loadCluster(file: string, ...later: readonly string[]): Promise<Cluster> {
  return handleOf(await loadFiles([file, ...later]));
}

/** The same `ssh` cluster, with machines that your own code makes and deletes. */
export function withPlatform(cluster: Cluster, customPlatform: CustomPlatform): Cluster {
  const loaded = opened(cluster);
  if (loaded.cluster.platform.ssh) return handleOf({ ...loaded, customPlatform });
  throw new BadInput("usage.invalid", `the ${loaded.cluster.platform.type} platform makes its own machines`, {
    where: loaded.locate(["platform", "type"]),
    fix: "A custom platform's machines are reached by SSH: set platform.type to ssh.",
  });
}

/**
 * Reads the kubeadm cluster of the control-plane node at `[USER@]ADDRESS`, and writes its cluster file, lock file and
 * state folder. It changes no machine: `apply` takes the cluster over.
 */
export async function adopt(target: string, options: AdoptOptions = {}): Promise<Adopted> {
  return adoptCluster(target, options);
}

/** Gives an adopted cluster back to kubeadm. That is possible until its first upgrade or rotation. */
export async function undoAdoption(
  cluster: Cluster,
  options: Options & Pick<ApplyOptions, "confirm"> = {},
): Promise<{ readonly changed: boolean }> {
  const ask = options.confirm;
  return giveBack(opened(cluster), { ...options, confirm: ask && ((planned) => ask(shownPlan(planned))) });
}

/** What `apply` would do. It changes nothing. */
export async function plan(cluster: Cluster, options: PlanOptions = {}): Promise<Plan> {
  return shownPlan(await planCluster(opened(cluster), options));
}

/** Brings the cluster to its file, and resolves only when it works. */
export async function apply(
  cluster: Cluster,
  options: ApplyOptions = {},
): Promise<{ readonly changed: boolean; readonly kubernetes: string }> {
  const ask = options.confirm;
  const confirm: ConfirmOptions["confirm"] = ask && ((planned) => ask(shownPlan(planned)));
  const { changed, kubernetes } = await applyCluster(opened(cluster), { ...options, confirm });
  return { changed, kubernetes };
}

/** Reports on whatever answers. An unhealthy cluster is a result, not an error. */
export async function status(cluster: Cluster, options: Options = {}): Promise<Status> {
  return statusOf(opened(cluster), options);
}

/** Tests pods, Services and DNS with pods of its own. A test that fails is a result, not an error. */
export async function check(cluster: Cluster, options: Options = {}): Promise<CheckResult> {
  return checkCluster(opened(cluster), options);
}

/** The text of the administrator's kubeconfig. It holds a private key. */
export async function kubeconfig(cluster: Cluster, options: Options = {}): Promise<string> {
  return toYaml(await kubeconfigOf(opened(cluster), options));
}

/** The text of a short-lived kubeconfig, which can do only what RBAC grants its user and groups. */
export async function userKubeconfig(cluster: Cluster, options: UserKubeconfigOptions): Promise<string> {
  return toYaml(await kubeconfigOfUser(opened(cluster), options));
}

/** Writes one encrypted archive of etcd, the state, the cluster file and the lock file. */
export async function createBackup(cluster: Cluster, options: BackupOptions = {}): Promise<BackupFile> {
  return createArchive(opened(cluster), options);
}

/** The backups on the controllers, in the bucket and in the state folder, newest first. */
export async function listBackups(cluster: Cluster, options: Options = {}): Promise<readonly ListedBackup[]> {
  return listArchives(opened(cluster), options);
}

/** Copies one of those to this computer. */
export async function fetchBackup(cluster: Cluster, options: FetchBackupOptions = {}): Promise<BackupFile> {
  return fetchArchive(opened(cluster), options);
}

/** Takes the cluster back to a backup, given by its path or `s3://` address, and resolves only when it works. */
export async function restoreBackup(
  cluster: Cluster,
  archive: string,
  options: RestoreOptions = {},
): Promise<Restored> {
  return restoreArchive(opened(cluster), archive, options);
}

/** Replaces certificates, CAs or keys. If it is cut short, the same call finishes it. */
export async function rotate(cluster: Cluster, what: RotateTarget, options: RotateOptions = {}): Promise<RotateResult> {
  const { authorities = [], confirm: ask, ...rest } = options;
  return rotateKeys(opened(cluster), targetOf(what, authorities), {
    ...rest,
    confirm: ask && (({ effects, pending }) => ask({ effects, pending: pending.map(shownStep) })),
  });
}

/** Puts images on the machines, and gives their names. Each source is an archive, or an image that `docker` has. */
export async function loadImages(
  cluster: Cluster,
  sources: readonly string[],
  options: LoadImagesOptions = {},
): Promise<readonly string[]> {
  return (await loadOnMachines(opened(cluster), sources, options)).images;
}

/** Writes every machine's files and the manifests to a folder, offline. */
export async function render(cluster: Cluster, options: RenderOptions): Promise<void> {
  await renderCluster(opened(cluster), options);
}

/** Removes the cluster, its data and its state folder, without asking. */
export async function destroy(cluster: Cluster, options: Options = {}): Promise<void> {
  await destroyCluster(opened(cluster), options);
}
