import { durationMs } from "../../base/duration.ts";
import { BootkeelError } from "../../base/errors.ts";
import { poll } from "../../base/poll.ts";
import type { MachineContext, StepContext } from "./context.ts";

const SHOWN = 20;
const RESUMES = "Running the command again resumes.";
/** For the end of a fix. `waitUntil` keeps its first sentence only if the wait saw progress. */
export const MORE_PATIENCE = `If it is only slow, raise rollout.patience. ${RESUMES}`;

type GiveUp = (reason: string, patience: string) => BootkeelError | Promise<BootkeelError>;

/**
 * Calls `lacking` until it gives undefined. What it gives meanwhile is shown as progress, and the wait ends only
 * when nothing new has been said for `rollout.patience`, so a slow machine that is getting there is never cut off.
 * `isPulling` is asked before giving up, since a pull says nothing new until it ends.
 */
export async function waitUntil(
  context: StepContext,
  lacking: () => Promise<string | undefined>,
  giveUp: GiveUp,
  intervalMs = 100,
  isPulling: () => Promise<boolean> = async () => false,
): Promise<void> {
  const { task, step } = context;
  const { patience } = context.desired.cluster.rollout;
  const patienceMs = durationMs(patience);
  const said = new Set<string>();
  const startedAt = performance.now();
  // What changes in the first moments is only a process starting, which one that is stuck does too.
  let progressed = false;
  await poll(lacking, {
    everyMs: (stalledMs) => (stalledMs > 10_000 ? 1000 : intervalMs),
    signal: task.signal,
    patienceMs,
    async isProgress(reason, stalledMs) {
      const isNews = !said.has(reason);
      if (!isNews && !(stalledMs >= patienceMs && (await isPulling()))) return false;
      said.add(reason);
      progressed = (said.size > 1 || !isNews) && performance.now() - startedAt > patienceMs / 2;
      task.emit({ type: "progress", id: step.id, detail: isNews ? reason : `${reason}; an image is being pulled` });
      return true;
    },
    giveUp: async (reason) => withAdvice(await giveUp(reason, patience), progressed),
  });
}

/** A `giveUp` for a wait on one machine. `what` goes on with "in" and the time. */
export function givingUp({ host }: MachineContext, code: string, what: string, fix: string): GiveUp {
  return (reason, patience) =>
    new BootkeelError(code, `${what} in ${patience}`, { where: host.label, evidence: [reason], fix });
}

/** Waits until `remaining` gives no more lines. */
export function awaitNone(
  context: StepContext,
  remaining: () => Promise<readonly string[]>,
  { code, fix }: { readonly code: string; readonly fix: string },
): Promise<void> {
  let lines: readonly string[] = [];
  const lacking = async (): Promise<string | undefined> => {
    lines = await remaining();
    return lines[0] && `${lines.length} left, such as ${lines[0]}`;
  };
  const giveUp = (_: string, patience: string): BootkeelError =>
    new BootkeelError(code, `could not ${context.step.summary}: nothing has changed for ${patience}`, {
      evidence: firstFew(lines),
      fix,
    });
  return waitUntil(context, lacking, giveUp, 500);
}

export function firstFew(lines: readonly string[]): readonly string[] {
  return lines.length > SHOWN ? [...lines.slice(0, SHOWN), `and ${lines.length - SHOWN} more`] : lines;
}

function withAdvice(error: BootkeelError, progressed: boolean): BootkeelError {
  const { code, message, where, evidence, fix, cause } = error;
  if (progressed || !fix?.includes(MORE_PATIENCE)) return error;
  return new BootkeelError(code, message, { where, evidence, fix: fix.replace(MORE_PATIENCE, RESUMES), cause });
}
