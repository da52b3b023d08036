import { stat } from "node:fs/promises";

/** Gives what `load` gave, and calls it again once the file has been replaced or it has failed. */
export function whenChanged<T>(path: string, load: () => Promise<T>): () => Promise<T> {
  let latest: { readonly stamp: string; readonly value: Promise<T> } | undefined;
  return async () => {
    const { ino, mtimeMs, size } = await stat(path);
    const stamp = `${ino} ${mtimeMs} ${size}`;
    if (latest?.stamp === stamp) return latest.value;
    const entry = { stamp, value: load() };
    latest = entry;
    entry.value.catch(() => {
      if (latest === entry) latest = undefined;
    });
    return entry.value;
  };
}
