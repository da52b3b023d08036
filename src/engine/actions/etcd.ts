import { BootkeelError, hasCode, messageOf } from "../../base/errors.ts";
import type { EtcdClient, EtcdMember } from "../../etcd/client.ts";
import { inMiB } from "../../etcd/space.ts";
import { liftAlarms } from "../../etcd/upkeep.ts";
import { PORTS } from "../../render/ports.ts";
import { healthyMembers } from "../etcd/alarms.ts";
import { controlPlaneOf, etcdWithQuorum, handOverLead } from "../run/safety.ts";
import { desiredComponent, type MachineContext, onMachine, type StepContext } from "./context.ts";
import { awaitHealthy, failIfHopeless } from "./health.ts";
import { awaitAnyRevision } from "./roll.ts";
import { MORE_PATIENCE, waitUntil } from "./waiting.ts";

type Change = (etcd: EtcdClient, member: EtcdMember | undefined) => Promise<unknown> | undefined;

/** Has another member, one with a quorum, make a change to the one at `peerURL`. */
async function changeMember(context: StepContext, peerURL: string, change: Change): Promise<void> {
  const etcd = await etcdWithQuorum(controlPlaneOf(context), peerURL);
  const member = (await etcd.members()).find(({ peerURLs }) => peerURLs.includes(peerURL));
  await change(etcd, member);
}

/** etcd refuses changes for some seconds after a member has come or gone, so a refusal is tried again. */
function untilTaken(context: StepContext, what: string, change: () => Promise<void>, fix: string): Promise<void> {
  const refusal = (error: unknown): string => {
    if (error instanceof BootkeelError && error.code.startsWith("component.")) throw error;
    return messageOf(error);
  };
  const giveUp = (reason: string): BootkeelError =>
    new BootkeelError("etcd.membership", `etcd would not ${what}`, {
      where: context.step.machine,
      evidence: [reason],
      fix,
    });
  return waitUntil(context, () => change().then(() => undefined, refusal), giveUp, 250);
}

export function addLearner(context: MachineContext, peerURL: string): Promise<void> {
  const add: Change = (etcd, member) => (member ? undefined : etcd.addLearner(peerURL));
  const fix = "etcd takes a new member only while all others answer: bring them back, or remove their machines.";
  return untilTaken(context, "add a learner", () => changeMember(context, peerURL, add), fix);
}

/** A learner that never catches up is removed again, so that it blocks no other join and a retry starts clean. */
export async function promoteLearner(context: MachineContext, peerURL: string): Promise<void> {
  const component = desiredComponent(context, "etcd");
  let started = false;
  const attempt = async (): Promise<void> => {
    if (await failIfHopeless(context, component)) started = true;
    await changeMember(context, peerURL, (etcd, member) => (member?.isLearner ? etcd.promote(member.id) : undefined));
  };
  const fix = `Check that port ${PORTS.etcdPeer} is open both ways between etcd's machines. ${MORE_PATIENCE}`;
  try {
    await untilTaken(context, "promote the learner", attempt, fix);
  } catch (error) {
    const withdraw: Change = (etcd, member) => (member?.isLearner ? etcd.remove(member.id) : undefined);
    // If this fails too, the next run finds the learner and carries on with it.
    if (!context.task.signal.aborted) await changeMember(context, peerURL, withdraw).catch(() => {});
    if (started || !hasCode(error, "etcd.membership")) throw error;
    throw new BootkeelError("component.unhealthy", "the kubelet has not started the new etcd member", {
      where: context.host.label,
      fix: `See \`bootkeel logs kubelet ${context.machine.name}\`, then run the command again.`,
    });
  }
  await awaitHealthy(context, component);
}

export function removeMember(context: StepContext, peerURL: string): Promise<void> {
  const remove: Change = async (etcd, member) => {
    if (!member) return;
    if (context.step.machine) await handOverLead(controlPlaneOf(context), onMachine(context).machine);
    await etcd.remove(member.id);
  };
  const fix = "etcd removes a member only if a quorum remains: bring the other members back first.";
  return untilTaken(context, `remove the member at ${peerURL}`, () => changeMember(context, peerURL, remove), fix);
}

export async function defragmentEtcd(context: MachineContext): Promise<void> {
  const { connections, machine, step, task } = context;
  const etcd = await connections.etcdAt(machine);
  const before = await etcd.status();
  if (before.alarms.some(({ kind }) => kind === "NOSPACE")) await etcd.compact();
  await etcd.defragment();
  await awaitAnyRevision(context, desiredComponent(context, "etcd"));
  const detail = `from ${inMiB(before.dbSize)} to ${inMiB((await etcd.status()).dbSize)}`;
  task.emit({ type: "progress", id: step.id, detail });
}

export async function liftEtcdAlarms(context: StepContext): Promise<void> {
  const plane = controlPlaneOf(context);
  await etcdWithQuorum(plane);
  await liftAlarms([...(await healthyMembers(plane.connections, plane.etcdMachines.filter(plane.answers))).keys()]);
}
