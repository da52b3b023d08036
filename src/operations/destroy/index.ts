import { existsSync } from "node:fs";
import pLimit from "p-limit";
import { BadInput, BootkeelError, onFailure } from "../../base/errors.ts";
import { tracked } from "../../base/events.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import { type Machine, machineLabel } from "../../config/machine.ts";
import { platformTraits } from "../../config/platforms/index.ts";
import { refuseIfHeld } from "../../engine/lock/lock.ts";
import { isUnreadable } from "../../engine/machine/formats.ts";
import { FAN_OUT, observeMachines } from "../../engine/observe/index.ts";
import { destroyOnCloud, releaseCloud } from "../cloud/destroy.ts";
import { onCloud } from "../cloud/session.ts";
import { discardProgress } from "../join/progress.ts";
import { confirmed, throwAll } from "../session/guards.ts";
import { refuseIfLocked } from "../session/locking.ts";
import { knownMachines, withSession } from "../session/open.ts";
import type { ConfirmOptions, Session } from "../session/types.ts";
import { fateOfData } from "../volumes/destroy.ts";
import { wipe } from "./wipe.ts";

const PLATFORM_STEP = { id: "platform", summary: "remove what the platform made" };

export interface DestroyOptions extends ConfirmOptions<[machines: readonly string[], fateOfData: readonly string[]]> {
  /** On a cloud: deletes the volumes that its disk driver made, which are otherwise kept. */
  readonly deleteVolumes?: boolean;
}

export interface DestroyResult {
  /** Empty if there was no cluster. */
  readonly machines: readonly string[];
  /** On a cloud: what still has the cluster's tag. */
  readonly left?: readonly string[];
}

/** Removes what Bootkeel made, and only that. The state folder goes last, and only when nothing else is left. */
export function destroy(loaded: LoadedCluster, options: DestroyOptions = {}): Promise<DestroyResult> {
  return withSession(loaded, options, {}, async (session) => {
    const { state, platform, connections, task } = session;
    refuseProtected(session);
    if (state.generation === 0) return destroyStateless(session, options);
    refuseOtherFile(session);
    if (platform.ownsMachines && state.record.installed) await refuseIfLocked(session);
    const { ours, errors } = platform.ownsMachines
      ? { ours: state.record.machines, errors: [] as BootkeelError[] }
      : await findOurs(session);
    const names = ours.map(({ name }) => name);
    if (options.confirm) await confirmed(options.confirm, names, await fateOfData(session));

    const cloud = onCloud(session);
    if (cloud) await releaseCloud(cloud, options);
    const failed = onFailure((error) => void errors.push(error));
    if (!platform.ownsMachines) await pLimit(FAN_OUT).map(ours, (machine) => wipe(session, machine).catch(failed));
    throwAll("destroy.incomplete", "machines may still hold the cluster", errors);
    await connections.close();
    const left = cloud && (await destroyOnCloud(cloud, options));
    await tracked(task, PLATFORM_STEP, () => platform.destroy(task));
    await discardProgress(state);
    await state.discard();
    const backups = state.backupDirectory;
    if (existsSync(backups)) task.emit({ type: "notice", message: `The backups in ${backups} are kept.` });
    return { machines: names, ...(left && { left }) };
  });
}

/** A sandbox is known by its state folder's path too, so that deleting the folder strands no hosts. */
async function destroyStateless(session: Session, { confirm }: DestroyOptions): Promise<DestroyResult> {
  const { loaded, state, platform, machines, task } = session;
  const all = platformTraits(loaded.cluster.platform.type).outlivesState ? machines : [];
  const { missing } = all.length > 0 ? await platform.survey(all, task) : { missing: [] as string[] };
  const names = all.map(({ name }) => name).filter((name) => !missing.includes(name));
  if (names.length === 0) {
    task.emit({ type: "notice", message: `There is no state in ${state.directory}, so nothing was removed.` });
  } else {
    await confirmed(confirm, names, []);
    await tracked(task, PLATFORM_STEP, () => platform.destroy(task));
  }
  return { machines: names };
}

async function findOurs(session: Session): Promise<{ ours: Machine[]; errors: BootkeelError[] }> {
  const { state, connections, loaded, platform, task } = session;
  const recorded = new Set(state.record.machines.map(({ name }) => name));
  if (platform.sharesKernel) {
    // A container that does not run need not be waited for: its disk goes with it.
    const { missing, stopped } = await platform.survey(state.record.machines, task);
    for (const name of [...missing, ...stopped]) recorded.delete(name);
  }
  const machines = knownMachines(session).filter(({ name }) => recorded.has(name));
  const observed = await observeMachines(connections, machines, loaded.cluster.etcd.dataDir, task);
  const ours: Machine[] = [];
  const errors: BootkeelError[] = [];
  for (const machine of machines) {
    const found = observed[machine.name];
    if (!found) continue;
    if (found.reachable) {
      if (found.facts.record?.clusterId !== state.clusterId) continue;
      refuseIfHeld(found.facts.lock);
      ours.push(machine);
    } else if (isUnreadable(found.error)) {
      errors.push(found.error);
    } else {
      errors.push(
        new BootkeelError("destroy.incomplete", `it may still hold the cluster: ${found.error.message}`, {
          where: machineLabel(machine),
          evidence: found.error.evidence,
          fix: `The state folder is kept. Run \`bootkeel destroy\` again once it answers; if it is gone for good, delete ${state.directory}.`,
        }),
      );
    }
  }
  return { ours, errors };
}

/** The state remembers it too, since two files in one folder may have one name and so one state. */
function refuseProtected({ loaded, state }: Session): void {
  const { name, deletionProtection = state.record.deletionProtection } = loaded.cluster;
  if (!deletionProtection) return;
  throw new BadInput("destroy.protected", `the cluster ${name} has deletionProtection`, {
    where: loaded.locate(["deletionProtection"]),
    evidence: loaded.cluster.deletionProtection
      ? []
      : ["The file that was last applied had it, and this one does not say."],
    fix: "If you do mean to destroy it, write `deletionProtection: false` first.",
  });
}

/** Through another platform, `destroy` would find no machine and then delete their keys. */
function refuseOtherFile({ loaded, state, machines, platform }: Session): void {
  const { fixed, installed, machines: recorded } = state.record;
  const { type } = loaded.cluster.platform;
  const madeOn = fixed?.["platform.type"] ?? type;
  const sharesMachine = recorded.some((old) => machines.some(({ address }) => address === old.address));
  if (madeOn === type && (sharesMachine || platform.ownsMachines || !installed)) return;
  const problem =
    madeOn === type ? "has none of this file's machines" : `was made on ${madeOn}, and this file says ${type}`;
  throw new BadInput("destroy.other-file", `the cluster in ${state.directory} ${problem}`, {
    where: loaded.locate(madeOn === type ? ["machines"] : ["platform", "type"]),
    evidence: recorded.map(machineLabel),
    fix: "Nothing was changed. Use the file that made it, or give this one another name. For a machine that has moved, keep its old address and put the new one in ssh.host.",
  });
}
