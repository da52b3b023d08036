import type { KubeClient } from "../kube/client.ts";
import { retryDelayMs, watchList } from "../kube/watch.ts";
import type { Log } from "./log.ts";

export interface RoleContext {
  readonly log: Log;
  readonly signal: AbortSignal;
}

/**
 * Returns a function that asks for `work` to be run. Runs never overlap, requests made during one are served by a
 * single further run, and a failed run is retried. With `repeatMs`, it also runs unasked after that long.
 */
export function reconciler({ log, signal }: RoleContext, work: () => Promise<unknown>, repeatMs?: number): () => void {
  let running = false;
  let asked = false;
  let failingSince: number | undefined;
  let timer: NodeJS.Timeout | undefined;
  signal.addEventListener("abort", () => clearTimeout(timer));

  async function run(): Promise<void> {
    running = true;
    clearTimeout(timer);
    while (asked && !signal.aborted) {
      asked = false;
      try {
        await work();
        failingSince = undefined;
      } catch (error) {
        failingSince ??= performance.now();
        if (!signal.aborted) log.failure(error);
      }
    }
    running = false;
    const delay = failingSince === undefined ? repeatMs : retryDelayMs(performance.now() - failingSince);
    if (delay !== undefined && !signal.aborted) timer = setTimeout(ask, delay);
  }

  function ask(): void {
    asked = true;
    if (!running) void run();
  }
  return ask;
}

/** Gives the items that `keep` keeps, or undefined until they have been listed. `onChange` hears when those change. */
export function watched<T>(
  { log, signal }: RoleContext,
  client: KubeClient,
  { path, keep = () => true }: { readonly path: string; readonly keep?: (item: T) => boolean },
  onChange: () => void,
): () => readonly T[] | undefined {
  let kept: readonly T[] | undefined;
  const update = (items: readonly T[]): void => {
    const before = kept;
    kept = items.filter(keep);
    if (before?.length !== kept.length || kept.some((item, index) => item !== before[index])) onChange();
  };
  void watchList<T>(client, path, update, signal, log.failure);
  return () => kept;
}
