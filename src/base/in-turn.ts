/** Runs never overlap, and calls that come during one share a single further run. */
export function inTurn(work: () => Promise<unknown>): () => Promise<void> {
  let last: Promise<unknown> = Promise.resolve();
  let waiting: Promise<void> | undefined;
  return () => {
    waiting ??= last.then(async () => {
      waiting = undefined;
      await work();
    });
    last = waiting.catch(() => {});
    return waiting;
  };
}
