import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { type RoleContext, reconciler } from "./reconciler.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function contextWith(signal = new AbortController().signal): RoleContext {
  return { log: { info: vi.fn(), failure: vi.fn() }, signal };
}

test("requests made during a run are served by one more run", async () => {
  const work = vi.fn(() => new Promise<void>((resolve) => setTimeout(resolve, 10)));
  const ask = reconciler(contextWith(), work);
  for (let i = 0; i < 5; i++) ask();
  await vi.runAllTimersAsync();
  expect(work).toHaveBeenCalledTimes(2);
});

test("a failed run is logged and retried until it works", async () => {
  const context = contextWith();
  const work = vi.fn<() => Promise<void>>().mockRejectedValueOnce("first").mockResolvedValue();
  reconciler(context, work)();
  await vi.runAllTimersAsync();
  expect(work).toHaveBeenCalledTimes(2);
  expect(context.log.failure).toHaveBeenCalledExactlyOnceWith("first");
});

test("repairs repeat until the agent stops", async () => {
  const stop = new AbortController();
  const work = vi.fn(async () => {});
  reconciler(contextWith(stop.signal), work, 1000)();
  await vi.advanceTimersByTimeAsync(2500);
  stop.abort();
  await vi.runAllTimersAsync();
  expect(work).toHaveBeenCalledTimes(3);
});
