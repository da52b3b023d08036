import type { ChildProcess } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { vi } from "vitest";

/** Stops a process, and waits for that: on a busy computer its threads go on answering for a while after the signal. */
export async function freeze(child: ChildProcess): Promise<void> {
  child.kill("SIGSTOP");
  const threads = `/proc/${child.pid}/task`;
  const isStopped = (id: string): boolean => /^State:\tT/m.test(readFileSync(`${threads}/${id}/status`, "utf8"));
  await vi.waitUntil(() => readdirSync(threads).every(isStopped), { timeout: 30_000, interval: 10 });
}
