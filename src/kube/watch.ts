import { setTimeout as sleep } from "node:timers/promises";
import type { KubeClient, KubeList } from "./client.ts";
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
 * Failures of the API are passed to `onFailure` and retried for ever.
 */
export async function watchList<T>(
  client: KubeClient,
  path: string,
  onChange: (items: readonly T[]) => void,
  signal: AbortSignal,
  onFailure: (error: KubeError) => void = () => {},
): Promise<void> {
  let failingSince: number | undefined;
  while (!signal.aborted) {
    try {
      await follow(client, path, signal, onChange as (items: readonly unknown[]) => void, () => {
        failingSince = undefined;
      });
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

/** Lists, then watches. A failure starts over with a list, since the next server may hold a restored history. */
async function follow(
  client: KubeClient,
  path: string,
  signal: AbortSignal,
  onChange: (items: readonly Stored[]) => void,
  onEvent: () => void,
): Promise<void> {
  const list = await client.request<KubeList<Stored>>("GET", path, { signal });
  const items = new Map(list.items.splice(0).map((item) => [keyOf(item), item]));
  onChange([...items.values()]);

  const query = { watch: "true", allowWatchBookmarks: "true", resourceVersion: list.metadata.resourceVersion };
  for await (const line of client.lines(withQuery(path, query), signal)) {
    const event = JSON.parse(line) as WatchEvent;
    if (event.type === "ERROR") throw refusal(`a watch of ${path}`, event.object.code, JSON.stringify(event.object));
    onEvent();
    if (event.type === "BOOKMARK") continue;
    if (event.type === "DELETED") items.delete(keyOf(event.object));
    else items.set(keyOf(event.object), event.object);
    onChange([...items.values()]);
  }
}

function keyOf({ metadata }: Stored): string {
  return `${metadata.namespace ?? ""}/${metadata.name}`;
}
