import { BootkeelError } from "../../base/errors.ts";
import { quietTask, type Task } from "../../base/events.ts";
import { poll } from "../../base/poll.ts";
import { admit } from "../../engine/run/gate.ts";
import { runSteps } from "../../engine/run/runner.ts";
import type { Step } from "../../engine/step.ts";
import { cordonNode, nodePath, patchIfUnchanged, REBOOT_ANNOTATIONS, wantsReboot } from "../../kube/drain/cordon.ts";
import { drainNode } from "../../kube/drain.ts";
import type { Node } from "../../kube/types.ts";
import type { RebootContext } from "./context.ts";
import { type Lease, readLease, type Turn, writeTurn } from "./turn.ts";

/** Zincati asks again only every five minutes, and a server may take as long to boot. */
const REBOOT_MS = 15 * 60_000;
const LOOK_EVERY_MS = 250;

/** Takes the turn's steps, up to its node's leave to reboot. `signal` aborts once the turn has been ended. */
export async function drive(context: RebootContext, turn: Turn, steps: readonly Step[]): Promise<void> {
  const { client, settings, plane, signal } = context;
  const gate = { plane, settleMs: settings.settleMs, lock: { confirm: () => confirmLock(context, turn) } };
  const perform = async (step: Step, task: Task): Promise<void> => {
    await admit(gate, step, task);
    signal.throwIfAborted();
    if (step.action.kind === "drain") await drainNode(client, turn.node, settings.drain, task, "os-reboot");
    else if (step.action.kind === "cordon") await cordonNode(client, turn.node, "os-reboot");
    else await grantReboot(context, turn);
  };
  await runSteps(steps, perform, { ...quietTask, signal });
}

async function grantReboot(context: RebootContext, turn: Turn): Promise<void> {
  const { client, log, now } = context;
  await changeTurn(context, { ...turn, stage: "granted", until: now() + REBOOT_MS });
  for (;;) {
    const node = await client.get<Node>(nodePath(turn.node));
    if (!node?.spec?.unschedulable || !wantsReboot(node)) throw calledOff("its cordon or its request was taken away");
    if ((await leaseOf(context, turn)).turn?.stage !== "granted") throw calledOff("its turn was ended");
    const annotations = { [REBOOT_ANNOTATIONS.granted]: turn.boot, [REBOOT_ANNOTATIONS.blocked]: null };
    if (await patchIfUnchanged(client, node, { annotations })) break;
  }
  log.info(`${turn.node} is drained, and may reboot`);
}

/** A command holds the lock on a majority too, so the two cannot both have it. */
async function confirmLock(context: RebootContext, turn: Turn): Promise<void> {
  const { plane, settings, signal } = context;
  const total = plane.controllers.length;
  // An earlier step may have outlasted a controller's agent, and with it that part of the lock.
  await changeTurn(context, { ...turn, votes: [] });
  const minority = async (): Promise<number | undefined> => {
    const { votes = [] } = (await leaseOf(context, turn)).turn ?? {};
    const holding = plane.controllers.filter(({ name }) => votes.includes(name)).length;
    return holding * 2 > total ? undefined : holding;
  };
  const giveUp = (holding: number): BootkeelError =>
    new BootkeelError("lock.no-majority", `only ${holding} of ${total} control-plane nodes' agents took the lock`);
  await poll(minority, { everyMs: LOOK_EVERY_MS, signal, patienceMs: settings.drain.patienceMs, giveUp });
}

async function changeTurn(context: RebootContext, turn: Turn): Promise<void> {
  while (!(await writeTurn(context.client, await leaseOf(context, turn), turn)));
}

async function leaseOf({ client }: RebootContext, { id }: Turn): Promise<Lease> {
  const lease = await readLease(client);
  if (lease?.turn?.id !== id) throw calledOff("its turn was ended");
  return lease;
}

function calledOff(why: string): BootkeelError {
  return new BootkeelError("reboot.called-off", `the reboot is called off: ${why}`);
}
