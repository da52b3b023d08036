import { isDeepStrictEqual } from "node:util";
import { sha256 } from "../../base/digest.ts";
import { isJsonObject, type Json, jsonObjectIn } from "../../base/json.ts";
import { LOGIN_USER } from "../../config/os.ts";
import type { Instance } from "./model.ts";

/** What Bootkeel adds to user data by itself, and may change from one of its releases to the next. */
const OUR_ENTRY = /^bootkeel-|^\/etc\/bootkeel-|\/90-bootkeel\.toml$|^\/etc\/flatcar\/update\.conf$/;

/** Public keys by their key material, so that a comment or a repetition counts for nothing. */
export function keyDigests(texts: readonly string[]): string[] {
  const lines = texts.flatMap((text) => text.split("\n")).filter((line) => !line.trim().startsWith("#"));
  const digests = lines.flatMap((line) => /\bAAAA[\w+/]+/.exec(line) ?? []).map((key) => sha256(key).slice(0, 12));
  return [...new Set(digests)].sort();
}

/** The lines that let someone log in, that of the operator's own key first. */
export function keyLinesIn(userData: string): string[] {
  const config = jsonObjectIn(userData) as
    | { passwd?: { users?: { name: string; sshAuthorizedKeys?: string[] }[] } }
    | undefined;
  if (!config) return /^printf .*authorized_keys$/m.exec(userData)?.[0].split("' '").slice(1) ?? [];
  return config.passwd?.users?.find(({ name }) => name === LOGIN_USER)?.sshAuthorizedKeys ?? [];
}

/** How an instance differs from the file, in what cannot change in place. */
export interface Drift {
  /** Why it must be made anew to match the file. */
  readonly outdated: readonly string[];
  /** The reasons are all in what it was given at its first boot. */
  readonly atFirstBoot: boolean;
  /** The file lists a key that the machine was not given. */
  readonly lacksKeys: boolean;
}

/** Who runs the command, and which Bootkeel made the machine, make no difference. */
export function driftOf(is: Instance, desired: Instance): Drift {
  const [before, after] = [is.shape.userData, desired.shape.userData];
  const { keys = [], hasIdentity, updates } = desired.firstBoot ?? {};
  const wereListed = is.firstBoot?.keys ?? keyDigests(keyLinesIn(before).slice(hasIdentity ? 1 : 0));
  const [has, gets] = [keyDigests(keyLinesIn(before)), keyDigests(keyLinesIn(after))];
  const rolls = (userData: string): boolean => userData.includes('"name":"bootkeel-reboot');
  const reasons = {
    "a key has left the file": wereListed.some((key) => !gets.includes(key)),
    "os.updates has changed": updates !== undefined && rolls(before) !== rolls(after),
    "pullFrom needs an identity that it lacks": desired.shape.pulls && !is.shape.pulls,
    "its snippets or kernel arguments have changed": `${usersEntries(before)}` !== `${usersEntries(after)}`,
  };
  const hardware = hardwareChanges(is, desired);
  return {
    outdated: [...hardware, ...Object.entries(reasons).flatMap(([reason, holds]) => (holds ? [reason] : []))],
    atFirstBoot: hardware.length === 0,
    lacksKeys: keys.some((key) => !has.includes(key)),
  };
}

function hardwareChanges(is: Instance, desired: Instance): string[] {
  const [before, after] = [is, desired].map(({ zone, shape }) => ({ zone, ...shape }));
  const shown = (value: unknown): string => (isJsonObject(value) ? Object.values(value).join(" ") : String(value));
  return (["zone", "type", "image", "spot", "disk"] as const)
    .filter((key) => !isDeepStrictEqual(before?.[key], after?.[key]))
    .map((key) => `${key}: ${shown(before?.[key])} -> ${shown(after?.[key])}`);
}

/** Every setting of an Ignition config but the keys and Bootkeel's own. A script has no others. */
function usersEntries(userData: string): string[] {
  const entries = (value: Json | undefined, path: string): string[] => {
    if (Array.isArray(value)) return value.flatMap((item) => entries(item, path));
    if (!isJsonObject(value)) return value === undefined ? [] : [`${path}=${JSON.stringify(value)}`];
    const id = String(value.path ?? value.name ?? "");
    if (OUR_ENTRY.test(id)) return [];
    return Object.entries(value)
      .filter(([key]) => !(id === LOGIN_USER && /^(name|sshAuthorizedKeys)$/.test(key)))
      .flatMap(([key, inner]) => entries(inner, `${path}[${id}].${key}`));
  };
  return entries(jsonObjectIn(userData), "")
    .filter((entry) => !entry.startsWith("[].ignition[].version="))
    .sort();
}
