import { BootkeelError } from "../../base/errors.ts";
import type { Log } from "../log.ts";
import { processesNamed } from "../system.ts";

/** How long a kube-proxy whose rules were never seen is given to write them. */
const FIRST_SYNC_MS = 20_000;

export interface ProxyProcesses {
  find(): Promise<number[]>;
  end(pid: number): void;
  now(): number;
}

export const PROXY_PROCESSES: ProxyProcesses = {
  find: () => processesNamed("kube-proxy"),
  end: (pid) => process.kill(pid),
  now: () => performance.now(),
};

/**
 * kube-proxy does not notice that its table has gone, so it is ended and the kubelet starts it again. Putting back a
 * copy is no way: what the machine's nft writes can crash the one in kube-proxy's image.
 *
 * The result takes the tables that exist, and whether the whole ruleset was just flushed. After a flush, a change to
 * one Service may have brought the table back with that Service alone.
 */
export function serviceKeeper(
  log: Log,
  desired: readonly string[],
  processes = PROXY_PROCESSES,
): (tables: readonly string[], flushed: boolean) => Promise<void> {
  /** `ended` lasts until the rules are back, since a large cluster's first sync takes minutes. */
  let state: "unseen" | "seen" | "ended" = "unseen";
  let waiting: { readonly pid: number | undefined; readonly since: number } | undefined;

  return async (tables, flushed) => {
    const missing = desired.filter((table) => !tables.includes(table));
    if (desired.length === 0 || (missing.length === 0 && !flushed)) {
      state = "seen";
      return;
    }
    const pids = await processes.find();
    if (!waiting || waiting.pid !== pids[0]) waiting = { pid: pids[0], since: processes.now() };
    const overdue = state === "unseen" && processes.now() - waiting.since >= FIRST_SYNC_MS;
    if (pids.length > 0 && (flushed || state === "seen" || overdue)) {
      log.info("restarting kube-proxy, whose rules have been removed");
      for (const pid of pids) processes.end(pid);
      state = "ended";
    } else if (state === "seen") state = "unseen";
    const cause = pids.length > 0 ? "kube-proxy has not loaded its rules" : "kube-proxy is not running";
    if (missing.length > 0) throw new BootkeelError("agent.no-service-rules", `${cause}, so no Service works here`);
  };
}
