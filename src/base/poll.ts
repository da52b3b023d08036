import { setTimeout as sleep } from "node:timers/promises";

export interface Polling<Reason> {
  /** The pause between looks. A function is told how long it has been since the last progress. */
  readonly everyMs: number | ((stalledMs: number) => number);
  readonly signal?: AbortSignal;
  /** How long to go on without progress. With no `isProgress`, that is the whole wait's limit. */
  readonly patienceMs?: number;
  readonly isProgress?: (reason: Reason, stalledMs: number) => boolean | Promise<boolean>;
  /** Called before each pause. */
  readonly onLack?: (reason: Reason) => void;
  /** Without it, the wait has no end. */
  readonly giveUp?: (reason: Reason) => Error | Promise<Error>;
}

/** Calls `look`, which says what is still lacking, until it gives undefined. It looks at least once. */
export async function poll<Reason>(look: () => Promise<Reason | undefined>, polling: Polling<Reason>): Promise<void> {
  const { everyMs, signal, patienceMs = 0, isProgress, onLack, giveUp } = polling;
  let progressAt = performance.now();
  for (let reason = await look(); reason !== undefined; reason = await look()) {
    const stalledMs = performance.now() - progressAt;
    if (await isProgress?.(reason, stalledMs)) progressAt = performance.now();
    else if (giveUp && stalledMs >= patienceMs) throw await giveUp(reason);
    onLack?.(reason);
    await sleep(typeof everyMs === "number" ? everyMs : everyMs(stalledMs), undefined, { signal });
  }
}

/** An `isProgress` for which progress is a count that is lower than it has been. */
export function whenFewer<Reason>(count: (reason: Reason) => number): (reason: Reason) => boolean {
  let fewest = Infinity;
  return (reason) => {
    const before = fewest;
    fewest = Math.min(fewest, count(reason));
    return fewest < before;
  };
}

/** For a look whose lack is a list. */
export function unlessEmpty<T>(list: readonly T[]): readonly T[] | undefined {
  return list.length > 0 ? list : undefined;
}
