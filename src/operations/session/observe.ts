import { BootkeelError } from "../../base/errors.ts";
import { controllersOf, etcdMachinesOf, type Machine, machineLabel } from "../../config/machine.ts";
import { memberOf } from "../../engine/desired.ts";
import { lacksItsData } from "../../engine/etcd/damage.ts";
import { isUnreadable } from "../../engine/machine/formats.ts";
import { KUBEADM_REVISION } from "../../engine/machine/scripts.ts";
import { observeApiServers, observeMachines, observeMembers } from "../../engine/observe/index.ts";
import { BLANK_FACTS, factsOf, type ObservedMachine, type ObservedMember } from "../../engine/observed.ts";
import { isChangingHands } from "../../state/record.ts";
import { identityProblem, throwAll } from "./guards.ts";
import type { Session } from "./types.ts";

export interface ObservedMachines {
  readonly machines: Readonly<Record<string, ObservedMachine>>;
  /** The platform must make these. They are observed as blank. */
  readonly missing: readonly string[];
  /** The platform must start these. They are observed as unreachable. */
  readonly stopped: readonly string[];
}

/** Looks at those that the platform has running, and judges none. */
export async function observeRunning(session: Session, machines: readonly Machine[]): Promise<ObservedMachines> {
  const { platform, connections, loaded, task } = session;
  const { missing, stopped } = await platform.survey(machines, task);
  const running = machines.filter(({ name }) => !missing.includes(name) && !stopped.includes(name));
  const observed = await observeMachines(connections, running, loaded.cluster.etcd.dataDir, task);
  task.signal.throwIfAborted();
  // Elsewhere a machine that kubeadm runs is another cluster's, which preflight says.
  for (const { name } of isChangingHands(session.state.record) ? running : []) {
    const facts = factsOf({ machines: observed }, name);
    const kubeadms = Object.fromEntries(facts?.kubeadm?.running.map((each) => [each, KUBEADM_REVISION]) ?? []);
    if (facts) observed[name] = { reachable: true, facts: { ...facts, running: { ...kubeadms, ...facts.running } } };
  }
  return { machines: observed, missing, stopped };
}

/**
 * Looks at every machine once, and refuses those that must not be touched. A machine that is down is no error,
 * and one that is `leaving` is only left alone if it cannot be shown to be ours, unless its records cannot be read.
 */
export async function observeOwnMachines(
  session: Session,
  machines: readonly Machine[],
  leaving: readonly Machine[],
): Promise<ObservedMachines> {
  const all = [...machines, ...leaving];
  const { machines: running, missing, stopped } = await observeRunning(session, all);
  const observed = { ...running };
  const silent = (machine: Machine, message: string): ObservedMachine => ({
    reachable: false,
    error: new BootkeelError("host.unreachable", message, { where: machineLabel(machine) }),
  });

  const errors: BootkeelError[] = [];
  for (const machine of all) {
    const { name } = machine;
    const found = observed[name];
    const leaves = leaving.includes(machine);
    if (!found) {
      const blank = missing.includes(name) && !leaves;
      observed[name] = blank ? { reachable: true, facts: BLANK_FACTS } : silent(machine, "it is not running");
    } else if (!found.reachable) {
      if (leaves ? isUnreadable(found.error) : found.error.code !== "host.unreachable") errors.push(found.error);
    } else if (leaves && found.facts.record?.clusterId !== session.state.clusterId) {
      observed[name] = silent(machine, "it no longer holds this cluster");
    } else {
      const problem = identityProblem(session, machine, found.facts);
      if (problem) errors.push(problem);
    }
  }
  throwAll("machines.refused", "machines cannot be used", errors);
  const staying = (name: string): boolean => !leaving.some((machine) => machine.name === name);
  return { machines: observed, missing: missing.filter(staying), stopped: stopped.filter(staying) };
}

export interface ObservedServers {
  readonly members?: readonly ObservedMember[];
  /** The controllers whose API servers are ready, with the version of each. */
  readonly serving: ReadonlyMap<Machine, string>;
}

/** Asks those etcd members and API servers that are running. */
export async function observeServers(
  session: Session,
  machines: readonly Machine[],
  observation: ObservedMachines,
): Promise<ObservedServers> {
  const { connections, loaded, task } = session;
  const runs = (component: string) => (machine: Machine) =>
    factsOf(observation, machine.name)?.running[component] !== undefined;
  const stores = etcdMachinesOf(loaded.cluster, machines).filter(({ name }) => factsOf(observation, name));
  connections.controllers = controllersOf(machines).filter(({ name }) => factsOf(observation, name));
  const askApiServers = () =>
    observeApiServers(connections, connections.controllers.filter(runs("kube-apiserver")), task);
  const [first, serving] = await Promise.all([
    observeMembers(connections, stores.filter(runs("etcd"))),
    askApiServers(),
  ]);
  if (first || serving.size === 0 || stores.length === 0) return { members: first, serving };
  // An API server that came up while it was being asked has an etcd that came up too.
  const members = await observeMembers(connections, stores);
  // An API server says that it is ready for some seconds after etcd has lost its quorum.
  return { members, serving: members ? serving : await askApiServers() };
}

/**
 * Machines that had no etcd data, and whose members were then listed as started. Either the data is lost, or the member
 * started between the two looks, as one does that a killed run had just set up.
 */
export function startedWithoutData(
  machines: readonly Machine[],
  observation: ObservedMachines,
  { members }: ObservedServers,
): Machine[] {
  return machines.filter((machine) => lacksItsData(memberOf(members, machine), factsOf(observation, machine.name)));
}
