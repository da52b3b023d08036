import { BootkeelError, messageOf } from "../../base/errors.ts";
import { quote } from "../../base/shell.ts";
import { etcdMachinesOf } from "../../config/machine.ts";
import type { EtcdClient } from "../../etcd/client.ts";
import { runChecked } from "../../host/checked.ts";
import { PATHS } from "../../render/paths.ts";
import { PORTS } from "../../render/ports.ts";
import { peerURLOf } from "../desired.ts";
import { factsOf } from "../observed.ts";
import { MARKED_FUNCTION } from "../scripts.ts";
import { type MachineContext, type StepContext, wantedComponent } from "./context.ts";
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
    if (member) await etcd.remove(member.id);
  };
  const fix = "etcd removes a member only if a quorum remains: bring the other members back first.";
  return changeMembers(context, `remove the member at ${peerURL}`, () => withEtcd(context, remove, peerURL), fix);
}

/** The data is renamed and kept, since only its owner can know that it is worthless. */
export async function setAsideEtcdData({ host, desired, task }: MachineContext): Promise<void> {
  const member = quote(`${desired.cluster.etcd.dataDir}/member`);
  const script = `set -eu; ${MARKED_FUNCTION}
rm -f ${PATHS.manifests}/etcd.yaml
tries=0
while [ -n "$(marked 'etcd:.*')" ]; do
  tries=$((tries + 1)); [ $tries -lt 120 ] || { echo 'etcd is still running' >&2; exit 1; }
  sleep 0.5
done
[ ! -d ${member} ] || mv -T ${member} ${member}".removed-$(date +%Y%m%dT%H%M%S)"`;
  await runChecked(host, script, "set etcd's old data aside", { signal: task.signal });
}
