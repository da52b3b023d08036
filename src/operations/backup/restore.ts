import { randomBytes } from "node:crypto";
import { stat } from "node:fs/promises";
import { isDeepStrictEqual } from "node:util";
import { readBackup } from "../../backup/archive.ts";
import { digestOfFile } from "../../base/digest.ts";
import { BootkeelError } from "../../base/errors.ts";
import { tracked } from "../../base/events.ts";
import { namesOf } from "../../base/named.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import { type Machine, machineLabel } from "../../config/machine.ts";
import { planRestore } from "../../engine/backup/restore-planner.ts";
import { refuseIfHeld } from "../../engine/lock/lock.ts";
import { factsOf } from "../../engine/observed.ts";
import { installedOf, withUpdates } from "../../engine/operator/updates.ts";
import { withBackupKeys, withFormerProviders } from "../../pki/encryption.ts";
import { credentialsOf, type Pki } from "../../pki/pki.ts";
import { readIdentities } from "../../state/identity.ts";
import { type OpenedState, openState } from "../../state/opened.ts";
import type { Adoption } from "../../state/record.ts";
import { adoptionAfterRestore, pkiAtStage } from "../adopt/progress.ts";
import { wipe } from "../destroy/wipe.ts";
import { recordedPools, refuseDroppedPools } from "../join/pools.ts";
import { retireBackupKeys } from "../rotate/stages.ts";
import { converge } from "../session/converge.ts";
import { fixedSettings, refuseRemovals, throwAll } from "../session/guards.ts";
import { withLock } from "../session/locking.ts";
import { checkNewcomers } from "../session/newcomers.ts";
import { observeOwnMachines } from "../session/observe.ts";
import { pkiOf, stateDirectoryOf, taskOf, withSession } from "../session/open.ts";
import type { ConfirmOptions, Session } from "../session/types.ts";
import { awaitHealth } from "../status/await-health.ts";
import { guardRestore, reportLostVolumes } from "../volumes/restore.ts";
import { withArchive } from "./bucket.ts";
import { withSnapshotPath } from "./snapshot.ts";
import { refuseMisfit, restoreLock, restoreState } from "./unpack.ts";

/** More than etcd can write, so a revision taken from the clock is ahead of all that the cluster has ever used. */
const REVISIONS_A_MILLISECOND = 10;

/** What a restore is about to do. Machines are given by name. */
export interface RestorePlan {
  readonly cluster: string;
  readonly takenAt: string;
  /** Hold the cluster now. What was written since the backup is undone there. */
  readonly rewinds: readonly string[];
  readonly installs: readonly string[];
  /** Hold the cluster, and are not in the file as they were. */
  readonly wipes: readonly string[];
  /** Are not in the file as they were, and do not answer as this cluster's. */
  readonly forgets: readonly string[];
  /** Workers that do not answer. */
  readonly unreachable: readonly string[];
  /** Pools that join by themselves. A restore does not reach their instances, and may cut them off. */
  readonly pools: readonly string[];
}

export interface Restored extends RestorePlan {
  /** The claims that are back without their volumes' data, as `NAMESPACE/NAME`. */
  readonly lostClaims: readonly string[];
}

export interface RestoreOptions extends ConfirmOptions<[plan: RestorePlan]> {
  /** The named machines that may be wiped, and the pools that may have left the file. */
  readonly allowRemove?: readonly string[];
}

/**
 * Brings the backup's data and keys to the file's machines, blank or not, and returns when the cluster works.
 * `archive` is a path or an `s3://` address.
 */
export function restoreBackup(loaded: LoadedCluster, archive: string, options: RestoreOptions = {}): Promise<Restored> {
  return withSnapshotPath(async (snapshotPath) => {
    const task = taskOf(options);
    const backup = await withArchive(loaded, archive, task, (path) =>
      tracked(task, { id: "archive", summary: "decrypt and verify the archive" }, async () =>
        readBackup(path, await readIdentities(), snapshotPath),
      ),
    );
    const saved = await openState(backup.state, archive);
    refuseMisfit(loaded, { ...saved.file, record: withUpdates(saved.file.record, [backup.updated]) });
    await restoreLock(loaded.directory, backup);
    await restoreState(stateDirectoryOf(loaded, options), backup);

    return withSession(loaded, options, { release: true, state: true }, async (session) => {
      session.state.requireUnlocked();
      const adoption = adoptionAfterRestore(session.state.record, saved.file.record);
      const pki = pkiFor(session, saved, adoption);
      const retired = session.state.record.machines.filter(
        (old) => !session.machines.some((each) => isSame(each, old)),
      );
      const plan = {
        ...(await observeFor(session, retired)),
        cluster: backup.cluster,
        takenAt: backup.takenAt,
        pools: recordedPools(session.state.record),
      };
      const wiped = retired.filter(({ name }) => plan.wipes.includes(name));
      refuseRemovals(session, wiped, options.allowRemove ?? [], "restoring would wipe");
      await guardRestore(session, wiped);
      refuseDroppedPools(session.loaded.cluster, session.state.record, options.allowRemove, "backup restore ARCHIVE");
      if (options.confirm && !(await options.confirm(plan)))
        throw new BootkeelError("declined", "no machine was changed");

      await retire(session, retired, plan.wipes);
      await adoptFile(session, pki, adoption);
      const restore = {
        snapshot: {
          path: snapshotPath,
          sha256: await digestOfFile(snapshotPath),
          size: (await stat(snapshotPath)).size,
        },
        token: randomBytes(16).toString("hex"),
        revision: Date.now() * REVISIONS_A_MILLISECOND,
        oldTokens: pki?.serviceAccount.current.publicKey !== saved.pki?.serviceAccount.current.publicKey,
      };
      const command = "backup restore";
      await converge(session, {
        command,
        allowRemove: options.allowRemove,
        intent: { kind: "restore", planner: (desired, observed) => planRestore(desired, observed, restore) },
      });
      const lostClaims = await reportLostVolumes(session);
      const sync = { command, intent: { kind: "sync" }, allowRemove: options.allowRemove } as const;
      await converge(session, sync);
      if (pkiOf(session).restoredKeys) {
        await withLock(session, command, async (lock) => {
          await retireBackupKeys(session, lock);
          await converge(session, { ...sync, lock });
        });
      }
      await awaitHealth(session, { changed: true, unreachable: plan.unreachable, lostClaims });
      return { ...plan, lostClaims };
    });
  });
}

/** Keys rotated since the backup stay as they are. Its encryption key comes back, to read its Secrets with. */
function pkiFor({ state: { pki } }: Session, saved: OpenedState, adoption: Adoption | undefined): Pki | undefined {
  if (!pki || !saved.pki) return pki ?? saved.pki;
  const former = pki.former ?? saved.pki.former;
  return withBackupKeys(adoption && former ? pkiAtStage(withFormerProviders(pki, former), adoption) : pki, saved.pki);
}

function isSame(a: Machine, b: Machine): boolean {
  return a.name === b.name && a.role === b.role && isDeepStrictEqual(a.addresses, b.addresses);
}

async function observeFor(
  session: Session,
  retired: readonly Machine[],
): Promise<Omit<RestorePlan, "cluster" | "takenAt" | "pools">> {
  const old = await observeOwnMachines(session, [], retired);
  const { missing } = await session.platform.survey(retired, session.task);
  const wipes = retired.filter(({ name }) =>
    session.platform.ownsMachines ? !missing.includes(name) : factsOf(old, name),
  );
  // One that takes the place of a wiped machine will be blank, whatever it holds now.
  const replaces = (machine: Machine): boolean =>
    wipes.some(
      ({ name, address }) => address === machine.address || (name === machine.name && session.platform.ownsMachines),
    );
  const observed = session.machines.filter((machine) => !replaces(machine));
  const observation = await observeOwnMachines(session, observed, []);
  for (const { machines } of [old, observation]) {
    for (const machine of Object.values(machines)) if (machine.reachable) refuseIfHeld(machine.facts.lock);
  }

  const kubeadms = observed.find(({ name }) => factsOf(observation, name)?.kubeadm?.digest);
  if (kubeadms && session.state.record.adoption) {
    throw new BootkeelError("adopt.unfinished", "kubeadm runs it, and it would go on serving the old data", {
      where: machineLabel(kubeadms),
      fix: "Take it over with `bootkeel apply` first, or give it a blank machine's address. No machine was changed.",
    });
  }
  const silent = observed.filter(({ name }) => !factsOf(observation, name) && !observation.stopped.includes(name));
  const refusal = (machine: Machine): BootkeelError =>
    new BootkeelError("restore.machine-down", "it does not answer, and could come back serving the old data", {
      where: machineLabel(machine),
      fix: "Bring it back, or take it out of the cluster file or give it a blank machine's address. No machine was changed.",
    });
  throwAll(
    "restore.machine-down",
    "machines do not answer",
    silent.filter(({ role }) => role !== "worker").map(refusal),
  );
  if (wipes.length > 0) {
    // The install would run preflight too, but only once the old machines were wiped.
    const release = await session.releases.resolve(undefined, session.task);
    await checkNewcomers(session, observed, observation, { release });
  }
  const rewinds = observed.filter(
    ({ name }) => factsOf(observation, name)?.record || observation.stopped.includes(name),
  );
  return {
    rewinds: namesOf(rewinds),
    installs: namesOf(session.machines.filter((machine) => !rewinds.includes(machine) && !silent.includes(machine))),
    wipes: namesOf(wipes),
    forgets: namesOf(retired.filter((machine) => !wipes.includes(machine))),
    unreachable: namesOf(silent),
  };
}

async function retire(session: Session, retired: readonly Machine[], wipes: readonly string[]): Promise<void> {
  const { connections, platform, task } = session;
  for (const machine of retired) {
    if (wipes.includes(machine.name) && !platform.ownsMachines) await wipe(session, machine);
    await connections.disconnect(machine);
  }
  if (retired.length > 0) await platform.remove(retired, task);
}

/** The cluster stays marked as installed, so an `apply` after an interrupted restore cannot found an empty one. */
async function adoptFile(
  { state, loaded, machines, releases, connections, task }: Session,
  pki: Pki | undefined,
  adoption: Adoption | undefined,
): Promise<void> {
  const record = {
    ...state.record,
    adoption,
    machines,
    fixed: fixedSettings(loaded.cluster, machines),
    installed: installedOf(await releases.resolve(undefined, task)),
    upgradingTo: undefined,
  };
  await state.save({ pki, record }, task);
  connections.credentials = pki && credentialsOf(pki);
}
