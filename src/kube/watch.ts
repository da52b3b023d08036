import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { KubeClient } from "./client.ts";
import { hasStatus, KubeError, refusal } from "./error.ts";
import { withQuery } from "./paths.ts";
import type { Stored } from "./types.ts";

type WatchEvent =
  | { readonly type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK"; readonly object: Stored }
  | { readonly type: "ERROR"; readonly object: { readonly code: number } };

/** Quick for the first minute, when the server or its RBAC rules are probably just starting. */
export function retryDelayMs(failingForMs: number): number {
  return failingForMs < 60_000 ? 200 : 3000;
}

/**
 * Calls `onChange` with the whole collection, at once and after every change, until `signal` aborts; then resolves.
 * Failures of the API are passed to `onFailure` and retried for ever. With `digest`, only what that makes of each
 * object is kept in memory, and a change that leaves it the same is not reported.
 */
export async function watchList<T, Raw = never>(
  client: KubeClient,
  path: string,
  onChange: (items: readonly T[], isFreshList: boolean) => void,
  signal: AbortSignal,
  onFailure: (error: KubeError) => void = () => {},
  digest?: (object: Raw) => T,
): Promise<void> {
  const keep = (object: Stored): T => (digest ? digest(object as Raw) : (object as T));
  let failingSince: number | undefined;

  /** Lists, then watches. A failure starts over with a list, since the next server may hold a restored history. */
  async function follow(): Promise<void> {
    const items = new Map<string, T>();
    let resourceVersion = "";
    for await (const page of client.pages<Stored>(path, { signal })) {
      resourceVersion = page.metadata.resourceVersion;
      for (const item of page.items.splice(0)) items.set(keyOf(item), keep(item));
    }
    onChange([...items.values()], true);

    const query = { watch: "true", allowWatchBookmarks: "true", resourceVersion };
    for await (const line of client.lines(withQuery(path, query), signal)) {
      const event = JSON.parse(line) as WatchEvent;
      if (event.type === "ERROR") throw refusal(`a watch of ${path}`, event.object.code, JSON.stringify(event.object));
      failingSince = undefined;
      if (event.type === "BOOKMARK") continue;
      const [key, kept] = [keyOf(event.object), keep(event.object)];
      if (event.type === "DELETED") items.delete(key);
      else if (isDeepStrictEqual(items.get(key), kept)) continue;
      else items.set(key, kept);
      onChange([...items.values()], false);
    }
  }

  while (!signal.aborted) {
    try {
      await follow();
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof KubeError)) throw error;
      // 410 only says that our place in the history has been compacted away.
      if (!hasStatus(error, 410)) onFailure(error);
    }
    failingSince ??= performance.now();
    await sleep(retryDelayMs(performance.now() - failingSince), undefined, { signal }).catch(() => {});
  }
}

function keyOf({ metadata }: Stored): string {
  return `${metadata.namespace ?? ""}/${metadata.name}`;
}
