import { setMaxListeners } from "node:events";
import { join, resolve } from "node:path";
import { BadInput, BootkeelError } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { among, notAmong } from "../../base/named.ts";
import { declaredMachines } from "../../config/expand.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import { controllersOf, type Machine } from "../../config/machine.ts";
import { readUserValues } from "../../config/values.ts";
import { Connections } from "../../engine/run/connections.ts";
import { expiryWarnings } from "../../pki/expiry.ts";
import { credentialsOf, type Pki } from "../../pki/pki.ts";
import { lostAuthorities } from "../../pki/recover.ts";
import type { PlatformContext } from "../../platforms/platform.ts";
import { openInfrastructure, platformFor } from "../../platforms/registry.ts";
import { openReleases } from "../../release/open.ts";
import { StateFolder } from "../../state/folder.ts";
import { completed } from "../cloud/session.ts";
import { pointerFor } from "../join/pointer.ts";
import { withRoomFor } from "../join/pools.ts";
import { catchUp, isStale } from "../state/catch-up.ts";
import { isDisposable, withRecoveryKey } from "../state/recovery.ts";
import { checkClaimNames } from "../volumes/guard.ts";
import type { CommonOptions, Session } from "./types.ts";

export interface SessionNeeds {
  /** The release's source must be settled, which may take the network. */
  readonly release?: boolean;
  /** The cluster must have a state folder. */
  readonly state?: boolean;
  /** The command looks after a cluster, and cannot make one. */
  readonly installed?: boolean;
  /** It is an `apply`, which gives a cluster its recovery key. */
  readonly recoveryKey?: boolean;
  /** It is a rotation, and so needs no reminder of one. */
  readonly rotating?: boolean;
}

export function taskOf({ signal, onEvent }: CommonOptions): Task {
  // A signal of our own, since every step of every machine listens to it.
  const own = AbortSignal.any(signal ? [signal] : []);
  setMaxListeners(0, own);
  return { signal: own, emit: onEvent ?? (() => {}) };
}

export function stateDirectoryOf(loaded: LoadedCluster, options: CommonOptions): string {
  return resolve(options.stateDirectory ?? join(loaded.directory, ".bootkeel", loaded.cluster.name));
}

/** Opens the cluster, runs `work`, and closes every connection. */
export async function withSession<T>(
  loaded: LoadedCluster & Pick<Session, "drivers">,
  options: CommonOptions,
  needs: SessionNeeds,
  work: (session: Session) => Promise<T>,
): Promise<T> {
  const { drivers } = loaded;
  checkClaimNames(options.allowVolumeLoss);
  const task = taskOf(options);
  const values = readUserValues(loaded);
  const stateDirectory = stateDirectoryOf(loaded, options);
  const [state, releases] = await Promise.all([
    openState(loaded, stateDirectory, needs),
    (drivers?.openReleases ?? openReleases)({ loaded, values, locked: options.locked ?? false }),
  ]);
  const { origin } = needs.release ? await releases.resolve(undefined, task) : releases.describe();
  const pointer: PlatformContext["pointer"] = (subject, more) =>
    state.pki && state.unlocked ? pointerFor({ loaded, state, machines }, state.pki, subject, more) : undefined;
  const { locked, allowVolumeLoss } = options;
  const context = { pointer, loaded, values, clusterId: state.clusterId, stateDirectory, locked, origin };
  const infrastructure = openInfrastructure(context, drivers?.tofu);
  const platform = platformFor(context, infrastructure);
  const machines: readonly Machine[] = platform.place(declaredMachines(loaded.cluster), state.record.machines);
  const connections = new Connections(drivers ?? platform);
  connections.controllers = controllersOf(machines);
  if (state.pki && state.unlocked) connections.credentials = credentialsOf(state.pki);
  for (const message of state.pki ? expiryWarnings(state.pki, loaded.cluster.security, new Date()) : []) {
    task.emit({ type: "warning", message });
  }
  if (state.pki && !needs.rotating) warnOfRotation(state.pki, task);
  const whole = infrastructure
    ? completed(infrastructure, state.record)
    : { ...loaded, cluster: withRoomFor(loaded.cluster, state.record) };
  const session = {
    loaded: whole,
    values,
    state,
    releases,
    infrastructure,
    platform,
    connections,
    drivers,
    machines,
    task,
    allowVolumeLoss,
  };
  try {
    task.signal.throwIfAborted();
    const run = (): Promise<T> => withCommitReminder(session, () => work(session));
    return await (needs.recoveryKey ? withRecoveryKey(session, run) : run());
  } catch (error) {
    // Controllers have no copy of a cloud's `infra/`, which would stay behind.
    if (!isStale(error) || infrastructure || !(await catchUp(session))) throw error;
  } finally {
    await connections.close();
  }
  // A stale state is found at the first look at the machines, before anything has changed.
  return withSession(loaded, options, needs, work);
}

async function withCommitReminder<T>(session: Session, work: () => Promise<T>): Promise<T> {
  const { state, task } = session;
  const { generation } = state;
  try {
    return await work();
  } finally {
    if (state.generation !== generation && state.exists && !isDisposable(session)) {
      task.emit({ type: "notice", message: `The state has changed. Commit ${state.directory}.` });
    }
  }
}

export function pkiOf({ state }: Session): Pki {
  if (state.pki) return state.pki;
  throw new BootkeelError("state.missing", "the cluster has no keys yet", { fix: "Run `bootkeel apply`." });
}

/** The file's machines, and those that have left it but may still hold the cluster. */
export function knownMachines(session: Session): Machine[] {
  return [...session.machines, ...notAmong(session.state.record.machines, session.machines)];
}

/** The file's machines that the cluster already has. */
export function memberMachines({ machines, state }: Session): Machine[] {
  return among(machines, state.record.machines);
}

export function machineNamed(session: Session, name: string): Machine {
  const known = knownMachines(session);
  const machine = known.find((each) => each.name === name.toLowerCase());
  if (machine) return machine;
  const names = known.map((each) => each.name);
  throw new BadInput("machine.unknown", `this cluster has no machine named ${name}`, {
    fix: `Its machines are ${names.slice(0, 20).join(", ")}${names.length > 20 ? " and more" : ""}.`,
  });
}

async function openState(loaded: LoadedCluster, directory: string, needs: SessionNeeds): Promise<StateFolder> {
  const { name } = loaded.cluster;
  const state = await StateFolder.open(directory);
  if (state && state.name !== name) {
    throw new BadInput("state.other-cluster", `it is the state of the cluster ${state.name}, not of ${name}`, {
      where: directory,
      fix: "A cluster cannot be renamed. Put its name back, or give --state another folder.",
    });
  }
  if (state && needs.installed && !state.record.installed) {
    throw new BootkeelError("cluster.not-installed", `the install of ${name} has not finished`, {
      fix: "Finish it with `bootkeel apply`, or start again with `bootkeel destroy`.",
    });
  }
  if (state || !(needs.state || needs.installed)) return state ?? StateFolder.create(directory, name);
  throw new BootkeelError("state.missing", `there is no state for the cluster ${name}`, {
    where: directory,
    fix: "Make the cluster with `bootkeel apply`. If it exists, name its folder with --state, or run `bootkeel state rebuild`.",
  });
}

function warnOfRotation(pki: Pki, task: Task): void {
  const lost = lostAuthorities(pki);
  if (pki.rotation) {
    task.emit({ type: "warning", message: "A rotation is unfinished. `bootkeel rotate resume` finishes it." });
  } else if (lost.length > 0) {
    const message = `Some CAs' keys are lost. \`bootkeel rotate ca ${lost.join(" ")}\` replaces them.`;
    task.emit({ type: "warning", message });
  }
}
