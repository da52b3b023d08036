/** Gives up on `work` at once, even while it waits for a login that others share. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  // A derived signal, so that many runs at once add no listeners to the caller's.
  const own = AbortSignal.any([signal]);
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(own.reason);
    if (own.aborted) abort();
    own.addEventListener("abort", abort);
    work.then(resolve, reject).finally(() => own.removeEventListener("abort", abort));
  });
}
