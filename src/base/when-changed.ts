import { stat } from "node:fs/promises";

/** Gives what `load` gave, and calls it again once it has failed, or one of the files has been made, replaced or removed. */
export function whenChanged<T>(paths: readonly string[], load: () => Promise<T>): () => Promise<T> {
  let latest: { readonly stamp: string; readonly value: Promise<T> } | undefined;
  return async () => {
    const found = await Promise.all(paths.map((path) => stat(path).catch(() => undefined)));
    const stamp = found.map((each) => `${each?.ino} ${each?.mtimeMs} ${each?.size}`).join();
    if (latest?.stamp === stamp) return latest.value;
    const entry = { stamp, value: load() };
    latest = entry;
    entry.value.catch(() => {
      if (latest === entry) latest = undefined;
    });
    return entry.value;
  };
}
