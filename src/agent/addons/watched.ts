import type { KubeClient } from "../../kube/client.ts";
import { watchList } from "../../kube/watch.ts";
import type { RoleContext } from "../reconciler.ts";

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
