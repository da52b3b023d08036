import { controllersOf, type Machine } from "../config/machine.ts";
import { ClusterLock } from "../plan/lock.ts";
import { factsOf, type Observed } from "../plan/observed.ts";
import { knownMachines, type Session } from "./session.ts";
import { surveyMachines } from "./survey.ts";

/** Takes the lock on the controllers that answered. Those that hold the cluster and did not count against it. */
export function takeLock(
  session: Session,
  observed: Pick<Observed, "machines">,
  command: string,
  machines: readonly Machine[] = knownMachines(session),
): ReturnType<typeof ClusterLock.take> {
  const controllers = controllersOf(machines).filter(({ name }) => factsOf(observed, name));
  const absent = controllersOf(session.state.record.machines).filter(({ name }) => !factsOf(observed, name));
  const seen = Object.fromEntries(controllers.map(({ name }) => [name, factsOf(observed, name)?.lock]));
  return ClusterLock.take(session.access, controllers, { command, seen, absent });
}

/** Holds the lock around work of several parts. Pass it on to `converge`. */
export async function withLock<T>(
  session: Session,
  command: string,
  work: (lock: ClusterLock) => Promise<T>,
): Promise<T> {
  const controllers = controllersOf(session.state.record.machines);
  const current = controllers.map(
    (old) => session.machines.find((each) => each.name === old.name && each.address === old.address) ?? old,
  );
  const { lock } = await takeLock(session, await surveyMachines(session, [], current), command, current);
  try {
    return await work(lock);
  } finally {
    await lock.release();
  }
}
