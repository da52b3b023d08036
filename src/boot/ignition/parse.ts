import { BadInput, type BootkeelError } from "../../base/errors.ts";
import { isJsonObject, type Json, type JsonObject } from "../../base/json.ts";
import { pathText } from "../../config/problem.ts";
import { type Fragment, fragment, OLDEST_WRITTEN, versionNeeded } from "./spec.ts";

export function badSnippet(origin: string, message: string, fix: string, code = "snippet.invalid"): BootkeelError {
  return new BadInput(code, message, { where: origin, fix });
}

/** Checks a whole Ignition config, and gives it without its version. */
export function readIgnition(document: JsonObject, origin: string): Fragment {
  const { version, ...ignition } = isJsonObject(document.ignition) ? document.ignition : ({} as JsonObject);
  if (typeof version !== "string" || !/^3\.[0-6]\.0$/.test(version)) {
    const message = version ? `Ignition ${version} is not supported` : "it has neither ignition.version nor a variant";
    throw badSnippet(origin, message, "Write Ignition 3.0.0 to 3.6.0, or Butane.", "snippet.unsupported");
  }
  return checkedFragment({ ...document, ignition }, version, origin, (key) => key);
}

/** `spell` gives a key as the user wrote it. Keys that Ignition lacks fail with `snippet.unsupported`. */
export function checkedFragment(
  input: Json,
  version: string,
  origin: string,
  spell: (key: string) => string,
): Fragment {
  const parsed = fragment.safeParse(withoutEmpty(input) ?? {});
  const shown = (path: readonly PropertyKey[]): string =>
    pathText(path.map((key) => (typeof key === "number" ? key : spell(String(key)))));
  if (!parsed.success) {
    const { issues } = parsed.error;
    const unknown = issues.flatMap((issue) =>
      issue.code === "unrecognized_keys" ? issue.keys.map((key) => shown([...issue.path, key])) : [],
    );
    if (unknown.length > 0) {
      const message = `Bootkeel does not know ${unknown.join(", ")}`;
      throw badSnippet(origin, message, "Check the spelling against the specification.", "snippet.unsupported");
    }
    const problems = issues.slice(0, 5).map(({ path, message }) => `${shown(path)}: ${message}`);
    throw badSnippet(origin, problems.join("; "), "Correct it: Ignition would refuse it, and the machine not boot.");
  }
  const needed = versionNeeded(parsed.data);
  if (needed.version === OLDEST_WRITTEN || needed.version <= version) return parsed.data;
  const message = `it uses ${needed.feature}, which needs Ignition ${needed.version}, but is written for ${version}`;
  throw badSnippet(origin, message, "Raise its version.");
}

/** Tools write `null` and `{}` for what is not set. */
function withoutEmpty(value: Json | undefined): Json | undefined {
  if (Array.isArray(value)) return value.map((entry) => withoutEmpty(entry) ?? {});
  if (!isJsonObject(value)) return value ?? undefined;
  const entries = Object.entries(value).map(([key, child]) => [key, withoutEmpty(child)] as const);
  const kept = entries.filter(([, child]) => child !== undefined);
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}
