import { BootkeelError } from "../../base/errors.ts";
import { controllersOf, etcdMachinesOf, type Machine } from "../../config/machine.ts";
import type { EtcdClient } from "../../etcd/client.ts";
import { mayReboot, nodePath, REBOOT_ANNOTATIONS } from "../../kube/drain/cordon.ts";
import type { Node } from "../../kube/types.ts";
import type { ComponentName } from "../../render/machine-config.ts";
import type { Run } from "../actions/context.ts";
import { everyMachine, peerURLOf } from "../desired.ts";
import { probe } from "../health/probes.ts";
import { factsOf } from "../observed.ts";
import type { Connections } from "./connections.ts";

/** The machines that must carry the cluster while one is out. */
export interface ControlPlane {
  readonly connections: Connections;
  readonly controllers: readonly Machine[];
  readonly etcdMachines: readonly Machine[];
  /** One that is known not to is not asked. */
  answers(machine: Machine): boolean;
}

export function controlPlaneOf({ desired, observed, connections }: Run): ControlPlane {
  const machines = everyMachine(desired);
  return {
    connections,
    controllers: controllersOf(machines),
    etcdMachines: etcdMachinesOf(desired.cluster, machines),
    answers: ({ name }) => factsOf(observed, name) !== undefined,
  };
}

export function serverNamed({ controllers, etcdMachines }: ControlPlane, name?: string): Machine | undefined {
  return [...controllers, ...etcdMachines].find((machine) => machine.name === name);
}

export interface Outage {
  readonly stopsEtcd: boolean;
  /** The machine will not be back. */
  readonly leaves?: boolean;
}

/** Why the cluster cannot do without `target` just now, or undefined. */
export async function safetyProblem(
  plane: ControlPlane,
  target: Machine,
  { stopsEtcd, leaves = false }: Outage,
): Promise<string | undefined> {
  // A controller's API server is of no use while its own etcd member is out.
  const [quorum, serving] = await Promise.all([
    stopsEtcd && plane.etcdMachines.includes(target) ? quorumProblem(plane, target, leaves) : undefined,
    healthyAmong(plane, plane.controllers, "kube-apiserver"),
  ]);
  return quorum ?? apiProblem(plane, target, serving) ?? rebootProblem(plane, target, serving);
}

/** With one or two members no quorum survives a restart, so the rule there is that every other member is well. */
async function quorumProblem(plane: ControlPlane, target: Machine, leaves: boolean): Promise<string | undefined> {
  const voters = (await (await etcdWithQuorum(plane)).members()).filter((member) => !member.isLearner);
  const voting = plane.etcdMachines.filter((machine) =>
    voters.some((member) => member.peerURLs.includes(peerURLOf(machine))),
  );
  const well = await healthyAmong(plane, voting, "etcd");
  if (!well.includes(target)) return undefined;
  const others = well.length - 1;
  const remaining = leaves ? voters.length - 1 : voters.length;
  if (remaining === 0) return "it is etcd's only member";
  if (others * 2 > remaining || others === voters.length - 1) return undefined;
  return `without it only ${others} of etcd's ${remaining} members would be healthy; ${namesBut(voting, well)} not`;
}

function apiProblem({ controllers }: ControlPlane, target: Machine, serving: readonly Machine[]): string | undefined {
  const onlyOneLeft = controllers.length > 1 && serving.length === 1 && serving.includes(target);
  return onlyOneLeft
    ? `its API server is the only one that is ready; ${namesBut(controllers, serving)} not`
    : undefined;
}

/**
 * A machine that has been told to reboot looks healthy until it does. Its reboot holds the lock, but the leave
 * outlasts a lock that is broken. With no API server, the machine cannot read its leave either.
 */
async function rebootProblem(
  plane: ControlPlane,
  target: Machine,
  [asked]: readonly Machine[],
): Promise<string | undefined> {
  if (!asked) return undefined;
  const client = await plane.connections.apiAt(asked);
  const others = [...new Set([...plane.controllers, ...plane.etcdMachines])].filter((each) => each !== target);
  const nodes = await Promise.all(others.map(({ name }) => client.get<Node>(nodePath(name)).catch(() => undefined)));
  const name = nodes.find((node) => node && mayReboot(node))?.metadata.name;
  return (
    name &&
    `${name} is about to reboot for an OS update; \`kubectl annotate node ${name} ${REBOOT_ANNOTATIONS.granted}-\` calls that off`
  );
}

async function healthyAmong(
  plane: ControlPlane,
  machines: readonly Machine[],
  name: ComponentName,
): Promise<Machine[]> {
  const reachable = machines.filter(plane.answers);
  const problems = await Promise.all(reachable.map((machine) => probe(plane.connections, machine, name)));
  return reachable.filter((_, index) => problems[index] === undefined);
}

function namesBut(machines: readonly Machine[], well: readonly Machine[]): string {
  const names = machines.filter((machine) => !well.includes(machine)).map(({ name }) => name);
  return `${names.join(", ") || "a member with no machine"} ${names.length > 1 ? "are" : "is"}`;
}

/** The first member that has a quorum, but never the one at the peer URL `avoid`. */
export async function etcdWithQuorum(
  { connections, etcdMachines, answers }: ControlPlane,
  avoid?: string,
): Promise<EtcdClient> {
  const evidence: string[] = [];
  for (const machine of etcdMachines.filter((each) => answers(each) && peerURLOf(each) !== avoid)) {
    const etcd = await connections.etcdAt(machine).catch(() => undefined);
    if (etcd && (await etcd.healthy().catch(() => false))) return etcd;
    evidence.push(`${machine.name} has no quorum, or does not answer`);
  }
  throw new BootkeelError("etcd.no-quorum", "no etcd member has a quorum", {
    evidence,
    fix: "Bring a majority of etcd's machines back, or use `bootkeel backup restore`.",
  });
}

/**
 * A leader that is simply stopped leaves the others to notice and elect, and writes wait meanwhile.
 * Says whether it did so. With no other member, or none that takes the lead, the caller goes ahead all the same.
 */
export async function handOverLead(plane: ControlPlane, machine: Machine): Promise<boolean> {
  if (!plane.etcdMachines.includes(machine) || !plane.answers(machine)) return false;
  try {
    const etcd = await plane.connections.etcdAt(machine);
    const { memberId, leader } = await etcd.status();
    if (leader !== memberId) return false;
    const successor = await (await etcdWithQuorum(plane, peerURLOf(machine))).status();
    await etcd.moveLeader(successor.memberId);
    return true;
  } catch {
    return false;
  }
}
