import { tried } from "../../base/errors.ts";
import type { Cluster } from "../../config/cluster.ts";
import type { UserValues } from "../../config/loaded.ts";
import type { SecretSource } from "../../config/scalars.ts";
import { documentsIn, leavesOf } from "../addons/documents.ts";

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
  /(:\/\/)[^\s/@"?:]+(?=@(?!sha256:))/g,
  /(\b(?:Bearer|Basic) )[\w+/.=-]{12,}/g,
  /((?:password|passwd|token|secret|secret[_-]?access[_-]?key|key-data|\bauth)\\?["']? ?[=:] ?\\?["']?)[^\s"'\\{[][^\s"'\\]*/gi,
  /((?:password|token|secret|key)\w*"?,?\s+"?value"?: "?)[^\n"]+/gi,
];

/** The keys of the cluster file whose values are the user's own text or objects, and may hold anything. */
const FREE_FORM = new Set("content hooks inline objects values patches scrapeConfigs backend provider".split(" "));

type Span = readonly [start: number, end: number];

/** Removes these values, and anything that has the shape of a credential. */
export function redactor(secrets: readonly string[]): (text: string) => string {
  // A value of several lines, or a JSON document, may be logged in pieces.
  const pieces = secrets.flatMap((secret) => [secret.trim(), ...(secret.match(/[\w+/=-]{20,}/g) ?? [])]);
  const known = [...new Set(pieces.filter(({ length }) => length >= SHORTEST_SECRET).flatMap(spellings))];
  return (text) => {
    // All are found before any is removed, since removing one could break up another that overlaps it.
    const spans = [...known.flatMap((secret) => placesOf(secret, text)), ...shapesIn(text)];
    let [kept, done] = ["", 0];
    for (const [start, end] of spans.sort(([a], [b]) => a - b)) {
      if (start >= done) kept += text.slice(done, start) + REMOVED;
      done = Math.max(done, end);
    }
    return kept + text.slice(done);
  };
}

/** As it is, in JSON, and in JSON within JSON. Go's JSON also escapes <, > and &. */
function spellings(secret: string): string[] {
  const inJson = (text: string): string[] => {
    const escaped = JSON.stringify(text).slice(1, -1);
    return [escaped, escaped.replace(/[<>&]/g, (mark) => `\\u00${mark.charCodeAt(0).toString(16)}`)];
  };
  return [secret, ...inJson(secret), ...inJson(secret).flatMap(inJson)];
}

function placesOf(secret: string, text: string): Span[] {
  const spans: Span[] = [];
  for (let at = text.indexOf(secret); at >= 0; at = text.indexOf(secret, at + 1)) spans.push([at, at + secret.length]);
  return spans;
}

function shapesIn(text: string): Span[] {
  return SECRET_SHAPES.flatMap((shape) => [...text.matchAll(shape)]).map(({ index, 0: whole, 1: kept = "" }) => [
    index + kept.length,
    index + whole.length,
  ]);
}

/**
 * The values of the file's `{env}` and `{file}` references, and each value within a chart's `secretValues`. One that
 * cannot be read now is passed over.
 */
export function userSecrets(cluster: Cluster, values: UserValues): string[] {
  const documents = Object.values(cluster.addons.custom ?? {}).flatMap(({ secretValues }) => secretValues ?? []);
  return [
    ...referencesIn(cluster).flatMap((source) => tried(() => values.text(source)) ?? []),
    ...documents.flatMap((source) => tried(() => leavesOf(documentsIn(values.text(source), "secretValues"))) ?? []),
  ];
}

function referencesIn(value: unknown): SecretSource[] {
  if (typeof value !== "object" || value === null) return [];
  const [only, ...others] = Object.entries(value);
  const isReference = only && others.length === 0 && ["env", "file"].includes(only[0]) && typeof only[1] === "string";
  return isReference ? [value as SecretSource] : Object.values(value).flatMap(referencesIn);
}

/** The cluster file without what is free-form, and without the queries of URLs, where tokens go. */
export function clusterText(cluster: Cluster): string {
  const shown = (key: string, value: unknown): unknown => {
    // `network.provider` is a word, and OpenTofu's is a mapping.
    if (FREE_FORM.has(key) && value !== undefined && value !== cluster.network.provider) return REMOVED;
    return typeof value === "string" ? value.replace(/^(\w+:\/\/[^?]*\?).*/s, `$1${REMOVED}`) : value;
  };
  return JSON.stringify(cluster, shown, 2);
}
