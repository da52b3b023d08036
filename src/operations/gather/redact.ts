import type { Cluster, SecretSource } from "../../config/cluster.ts";
import type { UserValues } from "../../config/loaded.ts";

const REMOVED = "[removed]";
/** Shorter values would blank out ordinary words. */
const SHORTEST_SECRET = 6;

/** Each pattern's first group is kept. */
const SECRET_SHAPES = [
  /()-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)/g,
  /()\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*/g,
  /()\bbk\d~[\w.~-]+/g,
  /()\bAGE-SECRET-KEY-[\w-]+/g,
  /(:\/\/)[^\s/@"]+:[^\s/"]+(?=@)/g,
  /(\b(?:Bearer|Basic) )[\w+/.=-]{12,}/g,
  /((?:password|passwd|token|secret|secret[_-]?access[_-]?key|key-data|\bauth)\\?["']? ?[=:] ?\\?["']?)[^\s"'\\{[][^\s"'\\]*/gi,
  /((?:password|token|secret|key)\w*"?,?\s+"?value"?: "?)[^\n"]+/gi,
];

/** Removes these values, and anything that has the shape of a credential. */
export function redactor(secrets: readonly string[]): (text: string) => string {
  // A value of several lines, or a JSON document, may be logged in pieces.
  const pieces = secrets.flatMap((secret) => [secret.trim(), ...(secret.match(/[\w+/=-]{20,}/g) ?? [])]);
  const known = [...new Set(pieces)]
    .filter(({ length }) => length >= SHORTEST_SECRET)
    .sort((a, b) => b.length - a.length);
  return (text) => {
    const withoutShapes = SECRET_SHAPES.reduce((rest, shape) => rest.replace(shape, `$1${REMOVED}`), text);
    return known.reduce((rest, secret) => rest.replaceAll(secret, REMOVED), withoutShapes);
  };
}

/** The values of the file's `{env}` and `{file}` references. One that cannot be read now is passed over. */
export function userSecrets(cluster: Cluster, values: UserValues): string[] {
  return referencesIn(cluster).flatMap((reference) => {
    try {
      return [values.text(reference)];
    } catch {
      return [];
    }
  });
}

function referencesIn(value: unknown): SecretSource[] {
  if (typeof value !== "object" || value === null) return [];
  const [only, ...others] = Object.entries(value);
  const isReference = only && others.length === 0 && ["env", "file"].includes(only[0]) && typeof only[1] === "string";
  return isReference ? [value as SecretSource] : Object.values(value).flatMap(referencesIn);
}

/** The cluster file without the text of users' own files and hooks, which may hold anything. */
export function clusterText(cluster: Cluster): string {
  return JSON.stringify(cluster, (key, value) => (key === "content" || key === "hooks" ? REMOVED : value), 2);
}
