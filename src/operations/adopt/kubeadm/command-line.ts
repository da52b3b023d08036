import { flagName } from "../../../config/settings/policy.ts";

/** By name, each value that the flag was given. */
export type RunningFlags = Readonly<Record<string, readonly string[] | undefined>>;

export interface CommandLine {
  readonly flags: RunningFlags;
  /** Words after the program that belong to no flag. */
  readonly strays: readonly string[];
}

/** Reads `--name=value`, `--name value` and `--name`, with one dash or two. */
export function parseCommandLine([, ...words]: readonly string[]): CommandLine {
  const flags = new Map<string, string[]>();
  const strays: string[] = [];
  for (let index = 0; index < words.length; index++) {
    const word = words[index] ?? "";
    const [, written, attached] = /^--?([a-zA-Z0-9][\w.-]*)(?:=(.*))?$/s.exec(word) ?? [];
    if (written === undefined) {
      strays.push(word);
      continue;
    }
    const takesNext = attached === undefined && /^(?!-.)/.test(words[index + 1] ?? "--");
    const value = attached ?? (takesNext ? words[++index] : undefined) ?? "true";
    flags.set(flagName(written), [...(flags.get(flagName(written)) ?? []), value]);
  }
  return { flags: Object.fromEntries(flags), strays };
}

/** The absolute paths in a flag's value. A certificate and its key are given as `CERT,KEY:NAMES`. */
export function pathsIn(value: string): string[] {
  return value
    .replace(/:.*/s, "")
    .split(",")
    .filter((each) => each.startsWith("/"));
}
