/** Like `Promise.all`, but nothing is still at work when a failure is reported, and that is the first in the list. */
export async function allOf<T extends readonly unknown[] | []>(
  work: T,
): Promise<{ -readonly [K in keyof T]: Awaited<T[K]> }> {
  for (const result of await Promise.allSettled<readonly unknown[]>(work))
    if (result.status === "rejected") throw result.reason;
  return Promise.all(work);
}
