import type { Flags } from "../config/cluster.ts";

export type OwnFlags = Readonly<Record<string, string | number | boolean | readonly string[] | undefined>>;

/** Flags that hold a comma-separated set, where the user's entries join Bootkeel's so that no default is lost. */
const ADDITIVE = new Set(["enable-admission-plugins", "feature-gates"]);

/** Sorted `--name=value` words. The user's flags replace Bootkeel's of the same name. */
export function flagWords(own: OwnFlags, user: Flags = {}): string[] {
  const merged = new Map(Object.entries(own));
  for (const [name, value] of Object.entries(user)) {
    const ours = merged.get(name);
    merged.set(name, ADDITIVE.has(name) && ours !== undefined ? joinSets([ours, value].flat()) : value);
  }
  return [...merged.keys()]
    .sort()
    .flatMap((name) => [merged.get(name) ?? []].flat().map((value) => `--${name}=${value}`));
}

function joinSets(lists: readonly (string | number | boolean)[]): string {
  return [...new Set(lists.join(",").split(","))].join(",");
}
