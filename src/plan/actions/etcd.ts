import { BootkeelError, messageOf } from "../../base/errors.ts";
import type { Cluster } from "../../config/cluster.ts";
import { etcdMachinesOf } from "../../config/machine.ts";
import type { EtcdClient } from "../../etcd/client.ts";
import { PORTS } from "../../render/ports.ts";
import { peerURLOf } from "../desired.ts";
import { factsOf } from "../observed.ts";
import { type MachineContext, onMachine, type StepContext, wantedComponent } from "./context.ts";
import { awaitHealthy, failIfHopeless } from "./health.ts";
import { MORE_PATIENCE, waitUntil } from "./waiting.ts";

/** Runs `work` against the first member that has a quorum, but never against the one at `avoid`. */
export async function withEtcd<T>(
  context: StepContext,
  work: (etcd: EtcdClient) => Promise<T>,
  avoid?: string,
): Promise<T> {
  const { desired, observed, access } = context;
  const machines = etcdMachinesOf(desired.cluster, [
    ...desired.configs.map(({ machine }) => machine),
    ...desired.leaving,
  ]);
  const evidence: string[] = [];
  for (const machine of machines.filter((each) => factsOf(observed, each.name) && peerURLOf(each) !== avoid)) {
    const etcd = await access.etcdAt(machine);
    if (await etcd.healthy().catch(() => false)) return work(etcd);
    evidence.push(`${machine.name} has no quorum, or does not answer`);
  }
  throw new BootkeelError("etcd.no-quorum", "no etcd member has a quorum", {
    evidence,
    fix: "Bring a majority of etcd's machines back, or use `bootkeel backup restore`.",
  });
}

/** etcd refuses changes for some seconds after a member has come or gone, so a refusal is tried again. */
function changeMembers(context: StepContext, what: string, change: () => Promise<void>, fix: string): Promise<void> {
  const attempt = (): Promise<string | undefined> =>
    change().then(
      () => undefined,
      (error: unknown) => {
        if (error instanceof BootkeelError && error.code.startsWith("component.")) throw error;
        return messageOf(error);
      },
    );
  const giveUp = (lack: string): BootkeelError =>
    new BootkeelError("etcd.membership", `etcd would not ${what}`, {
      where: context.step.machine,
      evidence: [lack],
      fix,
    });
  return waitUntil(context, attempt, giveUp, 250);
}

async function memberAt(etcd: EtcdClient, peerURL: string): Promise<{ id: string; isLearner: boolean } | undefined> {
  return (await etcd.members()).find((member) => member.peerURLs.includes(peerURL));
}

export function addLearner(context: MachineContext, peerURL: string): Promise<void> {
  const add = async (etcd: EtcdClient): Promise<void> => {
    if (!(await memberAt(etcd, peerURL))) await etcd.addLearner(peerURL);
  };
  const fix = "etcd takes a new member only while all others answer: bring them back, or remove their machines.";
  return changeMembers(context, "add a learner", () => withEtcd(context, add, peerURL), fix);
}

/** A learner that never catches up is removed again, so that it blocks no other join and a retry starts clean. */
export async function promoteLearner(context: MachineContext, peerURL: string): Promise<void> {
  const component = wantedComponent(context, "etcd");
  const promote = async (etcd: EtcdClient): Promise<void> => {
    const member = await memberAt(etcd, peerURL);
    if (member?.isLearner) await etcd.promote(member.id);
  };
  const attempt = async (): Promise<void> => {
    await failIfHopeless(context, component);
    await withEtcd(context, promote, peerURL);
  };
  const fix = `Check that port ${PORTS.etcdPeer} is open both ways between etcd's machines. ${MORE_PATIENCE}`;
  try {
    await changeMembers(context, "promote the learner", attempt, fix);
  } catch (error) {
    const withdraw = async (etcd: EtcdClient): Promise<void> => {
      const member = await memberAt(etcd, peerURL);
      if (member?.isLearner) await etcd.remove(member.id);
    };
    // If this fails too, the next run finds the learner and carries on with it.
    if (!context.task.signal.aborted) await withEtcd(context, withdraw, peerURL).catch(() => {});
    throw error;
  }
  await awaitHealthy(context, component);
}

export function removeMember(context: StepContext, peerURL: string): Promise<void> {
  const remove = async (etcd: EtcdClient): Promise<void> => {
    const member = await memberAt(etcd, peerURL);
    if (!member) return;
    // An election is only slower, so the removal goes ahead whatever comes of this.
    if (context.step.machine) await stepDown(onMachine(context)).catch(() => {});
    await etcd.remove(member.id);
  };
  const fix = "etcd removes a member only if a quorum remains: bring the other members back first.";
  return changeMembers(context, `remove the member at ${peerURL}`, () => withEtcd(context, remove, peerURL), fix);
}

/**
 * A leader that is simply removed leaves the others to notice and elect, and writes wait meanwhile.
 * Says whether the machine's member led.
 */
export async function stepDown(context: MachineContext): Promise<boolean> {
  const etcd = await context.access.etcdAt(context.machine);
  const { memberId, leader } = await etcd.status();
  if (leader !== memberId) return false;
  const successor = await withEtcd(context, (other) => other.status(), peerURLOf(context.machine));
  await etcd.moveLeader(successor.memberId);
  return true;
}

/** etcd's own limit on a request: 5 s and two elections. */
export function requestTimeoutMs({ components }: Cluster): number {
  return 5000 + 2 * (Number(components.etcd.flags["election-timeout"]) || 1000);
}
