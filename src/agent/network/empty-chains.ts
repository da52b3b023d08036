import type { Log } from "../log.ts";
import { type Exec, nftTables } from "../system.ts";
import { PROXY_PROCESSES } from "./services.ts";

/** kube-proxy takes an unused chain with a slash in its name for a stale one of its own, and deletes it. */
const SET_ASIDE = "endpoint-set-aside/";
/** Listing a large cluster's rules takes seconds, so the pause after a look is this many times as long. */
const PAUSE_FACTOR = 100;

/**
 * kube-proxy empties the chain of an endpoint that has gone, and deletes it only at a later sync. If it restarts in
 * between and the endpoint is back, 1.33 and 1.34 take the chain for complete, and the endpoint's traffic is lost for good.
 *
 * The result renames such chains and ends kube-proxy, which then writes them anew. Other Services keep their rules.
 */
export function emptyChainMender(
  log: Log,
  tables: readonly string[],
  exec: Exec,
  processes = PROXY_PROCESSES,
): () => Promise<void> {
  let notBefore = 0;

  return async () => {
    const start = processes.now();
    if (start < notBefore) return;
    const found = await findEmptyChains(tables, exec).finally(() => {
      notBefore = start + (processes.now() - start) * PAUSE_FACTOR;
    });
    if (found.length === 0) return;

    log.info(`restarting kube-proxy, which has left chains empty: ${found.join(", ")}`);
    const renames = found.map((chain) => `rename chain ${chain} ${SET_ASIDE}${crypto.randomUUID()}\n`);
    await exec(["nft", "-f", "-"], renames.join(""));
    for (const pid of await processes.find()) processes.end(pid);
  };
}

async function findEmptyChains(tables: readonly string[], exec: Exec): Promise<string[]> {
  // A missing table is the concern of `serviceKeeper`.
  const present = (await nftTables(exec)).filter((table) => tables.includes(table));
  const found: string[] = [];
  for (const table of present) {
    const rules = await exec(["nft", "--terse", "list", "table", ...table.split(" ")]);
    found.push(...emptyChainsInUse(rules).map((chain) => `${table} ${chain}`));
  }
  return found;
}

function emptyChainsInUse(rules: string): string[] {
  const used = new Set(rules.match(/(?<=goto )endpoint-[\w./-]+/g));
  const empty = rules.match(/(?<=^\tchain )endpoint-[\w./-]+(?= \{\n\t\})/gm) ?? [];
  return empty.filter((chain) => used.has(chain) && !chain.startsWith(SET_ASIDE));
}
