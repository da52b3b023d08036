import { controllersOf, etcdMachinesOf, type Machine } from "../../config/machine.ts";
import { memberOf } from "../../engine/desired.ts";
import { ClusterLock, pollOverHosts, refuseIfHeld } from "../../engine/lock/lock.ts";
import { observeMembers } from "../../engine/observe/index.ts";
import { factsOf, type Observed } from "../../engine/observed.ts";
import { observeOwnMachines, observeRunning } from "./observe.ts";
import { knownMachines } from "./open.ts";
import type { Session } from "./types.ts";

export interface LockPurpose {
  /** Shown to whoever finds the cluster locked. */
  readonly command: string;
  /** A machine that this run takes out, although the file has it. */
  readonly without?: string;
}

/** Takes the lock on the controllers that answered. Those that hold the cluster and did not count against it. */
export async function takeLock(
  session: Session,
  observed: Pick<Observed, "machines">,
  { command, without }: LockPurpose,
  machines: readonly Machine[] = knownMachines(session),
): ReturnType<typeof ClusterLock.take> {
  const controllers = controllersOf(machines).filter(({ name }) => factsOf(observed, name));
  const silent = controllersOf(session.state.record.machines).filter(({ name }) => !factsOf(observed, name));
  const leaving = silent.filter(({ name }) => name === without || !session.machines.some((each) => each.name === name));
  const gone = await withoutVote(session, leaving, controllers);
  const absent = silent.filter((machine) => !gone.includes(machine));
  const seen = Object.fromEntries(controllers.map(({ name }) => [name, factsOf(observed, name)?.lock]));
  return ClusterLock.take(pollOverHosts(session.connections), controllers, { command, seen, absent });
}

/**
 * Those of `leaving` that have no vote in etcd. If they counted, a removal that was cut short, or a second
 * controller that died before it joined, would leave a healthy cluster with no majority for ever.
 */
async function withoutVote(
  { loaded, state, connections }: Session,
  leaving: readonly Machine[],
  answering: readonly Machine[],
): Promise<readonly Machine[]> {
  const stacked = etcdMachinesOf(loaded.cluster, state.record.machines)[0]?.role === "control-plane";
  if (leaving.length === 0 || !stacked) return leaving;
  const voters = (await observeMembers(connections, answering))?.filter(({ learner }) => !learner);
  return voters ? leaving.filter((machine) => !memberOf(voters, machine)) : [];
}

/** For work that must go on without the controllers, and so only looks. One that does not answer holds nothing up. */
export async function refuseIfLocked(session: Session): Promise<void> {
  const { machines } = await observeRunning(session, controllersOf(session.state.record.machines));
  for (const each of Object.values(machines)) if (each.reachable) refuseIfHeld(each.facts.lock);
}

/** Holds the lock around work of several parts. Pass it on to `converge`. */
export async function withLock<T>(
  session: Session,
  purpose: string | LockPurpose,
  work: (lock: ClusterLock) => Promise<T>,
): Promise<T> {
  const controllers = controllersOf(session.state.record.machines);
  const current = controllers.map(
    (old) => session.machines.find((each) => each.name === old.name && each.address === old.address) ?? old,
  );
  const observation = await observeOwnMachines(session, [], current);
  const { lock } = await takeLock(
    session,
    observation,
    typeof purpose === "string" ? { command: purpose } : purpose,
    current,
  );
  return work(lock).finally(() => lock.release());
}
