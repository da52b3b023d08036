import { setTimeout as sleep } from "node:timers/promises";
import { durationMs } from "../../base/duration.ts";
import type { BootkeelError } from "../../base/errors.ts";
import type { StepContext } from "./context.ts";

/**
 * Calls `lacking` until it gives undefined. What it gives meanwhile is shown as progress, and the wait ends only
 * when nothing new has been said for `rollout.patience`, so a slow machine that is getting there is never cut off.
 */
export async function waitUntil(
  context: StepContext,
  lacking: () => Promise<string | undefined>,
  giveUp: (lack: string, patience: string) => BootkeelError | Promise<BootkeelError>,
  intervalMs = 100,
): Promise<void> {
  const { task, step } = context;
  const { patience } = context.desired.cluster.rollout;
  const said = new Set<string>();
  let progressAt = performance.now();
  for (let lack = await lacking(); lack !== undefined; lack = await lacking()) {
    const stalledMs = performance.now() - progressAt;
    if (!said.has(lack)) {
      said.add(lack);
      progressAt = performance.now();
      task.emit({ type: "progress", id: step.id, detail: lack });
    } else if (stalledMs > durationMs(patience)) throw await giveUp(lack, patience);
    await sleep(stalledMs > 10_000 ? 1000 : intervalMs, undefined, { signal: task.signal });
  }
}

export const MORE_PATIENCE = "If it is only slow, raise rollout.patience. Running the command again resumes.";
