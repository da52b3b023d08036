import { BootkeelError } from "../../base/errors.ts";
import { etcdMachinesOf, type Machine } from "../../config/machine.ts";
import type { EtcdBootstrap } from "../../render/components/etcd.ts";
import { type Desired, memberOf, peerURLOf } from "../desired.ts";
import { damageOf, lacksItsData, refuseLostQuorum } from "../etcd/damage.ts";
import { factsOf, type Observed, type ObservedMember } from "../observed.ts";

/** A machine that becomes a voting member of a running etcd. What it has already done is left out. */
export interface Join {
  readonly machine: Machine;
  /** It may hold the data or the manifest of a member that is no more. */
  readonly staleData: boolean;
  readonly addLearner: boolean;
  /** Undefined once it has data. */
  readonly bootstrap?: EtcdBootstrap;
  readonly promote: boolean;
}

export interface Membership {
  /** Members that start together with no running etcd to join, and what each is told. */
  readonly founders: Readonly<Record<string, EtcdBootstrap>>;
  /** Members that will never answer again. They go first, since they count against the quorum. */
  readonly dead: readonly ObservedMember[];
  readonly joins: readonly Join[];
  /** Machines that can be placed only once etcd answers again. */
  readonly waiting: readonly Machine[];
}

/** How etcd's members get from what was observed to what is desired, going by membership and never by a marker. */
export function planMembership(desired: Desired, observed: Observed, only?: string): Membership {
  const machines = etcdMachinesOf(desired.cluster, desired.machines);
  if (machines.length === 0) return { founders: {}, dead: [], joins: [], waiting: [] };
  if (!observed.members) return withoutQuorum(desired, observed, machines);
  const chosen = machines.filter((machine) => only === undefined || machine.name === only);
  const membership = withQuorum(desired, observed, observed.members, chosen);
  if (desired.installed === undefined || (observed.api && !observed.members.some(({ alarms }) => alarms))) {
    return membership;
  }
  // The members that etcd has are mended first. One that started now would do so under its old identity.
  return { ...membership, joins: [], waiting: membership.joins.map(({ machine }) => machine) };
}

function withoutQuorum(desired: Desired, observed: Observed, machines: readonly Machine[]): Membership {
  if (observed.api) {
    throw new BootkeelError("etcd.unreachable", "the API works, but no etcd member would list the members", {
      fix: "Run the command again. If this stays, see `bootkeel status`.",
    });
  }
  const none = { founders: {}, dead: [], joins: [], waiting: [] };
  const blank = machines.filter((machine) => factsOf(observed, machine.name)?.hasEtcdData === false);
  const holders = [...machines, ...desired.leaving].flatMap((machine) => {
    const facts = factsOf(observed, machine.name);
    return facts?.hasEtcdData ? [facts] : [];
  });

  if (holders.length === 0) {
    if (desired.installed !== undefined) throw dataGone(machines, blank);
    const bootstrap = initialBootstrap(desired.clusterId, machines);
    return { ...none, founders: Object.fromEntries(machines.map((machine) => [machine.name, bootstrap])) };
  }
  if (desired.installed !== undefined) refuseLostQuorum([...machines, ...desired.leaving], observed);
  const damaged = machines.filter((machine) => desired.installed && damageOf(factsOf(observed, machine.name)));

  // A first install that was cut short: the members that never started are still expected by the others.
  const founding = desired.installed === undefined ? holders[0]?.etcdBootstrap : undefined;
  const expected = (machine: Machine): boolean =>
    founding?.state === "new" && founding.initialCluster.split(",").includes(entryOf(memberFor(machine)));
  return {
    ...none,
    founders: Object.fromEntries(founding ? blank.filter(expected).map((machine) => [machine.name, founding]) : []),
    waiting: [...blank.filter((machine) => !expected(machine)), ...damaged],
  };
}

function withQuorum(
  desired: Desired,
  observed: Observed,
  members: readonly ObservedMember[],
  machines: readonly Machine[],
): Membership {
  const isLost = (machine: Machine): boolean => {
    const [facts, member] = [factsOf(observed, machine.name), memberOf(members, machine)];
    return Boolean(damageOf(facts) ?? (facts && (member?.diverged || lacksItsData(member, facts))));
  };
  const dead = [
    ...machines.filter(isLost),
    ...desired.leaving.filter(
      (machine) => factsOf(observed, machine.name)?.running.etcd === undefined || memberOf(members, machine)?.learner,
    ),
  ].flatMap((machine) => memberOf(members, machine) ?? []);

  const known = [...desired.leaving, ...desired.machines];
  const named = new Map(known.map((machine) => [peerURLOf(machine), machine.name]));
  // Added for a machine that has left the file before it ever started.
  dead.push(...members.filter((member) => !member.started && !named.has(member.peerURL)));
  const current = members
    .filter((member) => !dead.includes(member))
    .map(({ peerURL, name }) => ({ peerURL, name: name || (named.get(peerURL) ?? "") }));
  const listed = (machine: Machine): boolean => memberOf(current, machine) !== undefined;

  const joins: Join[] = [];
  // etcd takes one learner at a time, so a join that was cut short is finished before any other begins.
  for (const machine of [...machines.filter(listed), ...machines.filter((each) => !listed(each))]) {
    const facts = factsOf(observed, machine.name);
    if (!facts) continue;
    const addLearner = !listed(machine);
    const promote = addLearner || memberOf(members, machine)?.learner === true;
    if (addLearner) current.push(memberFor(machine));
    const needsBootstrap = addLearner || !facts.hasEtcdData;
    if (!promote && !needsBootstrap) continue;
    const bootstrap = needsBootstrap ? bootstrapOf(desired.clusterId, "existing", current) : undefined;
    const staleData = addLearner && (facts.hasEtcdData || facts.record !== undefined);
    joins.push({ machine, staleData, addLearner, bootstrap, promote });
  }
  return { founders: {}, dead, joins, waiting: [] };
}

type Peer = Pick<ObservedMember, "name" | "peerURL">;

function memberFor(machine: Machine): Peer {
  return { name: machine.name, peerURL: peerURLOf(machine) };
}

function entryOf({ name, peerURL }: Peer): string {
  return `${name}=${peerURL}`;
}

export function initialBootstrap(clusterId: string, machines: readonly Machine[]): EtcdBootstrap {
  return bootstrapOf(clusterId, "new", machines.map(memberFor));
}

function bootstrapOf(token: string, state: EtcdBootstrap["state"], peers: readonly Peer[]): EtcdBootstrap {
  return { initialCluster: peers.map(entryOf).sort().join(","), state, token };
}

function dataGone(machines: readonly Machine[], blank: readonly Machine[]): BootkeelError {
  const silent = machines.filter((machine) => !blank.includes(machine)).map((machine) => machine.name);
  return new BootkeelError("etcd.no-data", "no machine that answers holds this cluster's etcd data", {
    evidence: machines.map((machine) => `${machine.name}: ${blank.includes(machine) ? "no data" : "does not answer"}`),
    fix:
      (silent.length > 0 ? `Bring ${silent.join(", ")} back, or restore` : "Mount etcd's disk, or restore") +
      " with `bootkeel backup restore`. To start again with an empty cluster, run `bootkeel destroy` first.",
  });
}
