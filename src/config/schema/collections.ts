import * as z from "zod";
import { isJsonObject, type Json, type JsonObject } from "../../base/json.ts";
import { shown } from "../problem.ts";
import { Literal } from "../source/tree.ts";
import { asBoolean, refuseKey } from "./scalars.ts";

export function isMapping(input: unknown): input is Readonly<Record<string, unknown>> {
  return isJsonObject(input) && !(input instanceof Literal);
}

export function isNothing(input: unknown): boolean {
  return input === null || input === undefined || (input instanceof Literal && input.value === null);
}

/** zod would take a Literal for an object. */
function entriesKept(input: unknown, keep: (value: unknown, key: string) => boolean): unknown {
  if (input instanceof Literal) return input.text === "" ? {} : input.text;
  return isMapping(input) ? Object.fromEntries(sortedEntries(input).filter(([key, value]) => keep(value, key))) : input;
}

/** Sorted, so that moving a line in the file changes nothing on a machine. */
function sortedEntries(input: Readonly<Record<string, unknown>>): [string, unknown][] {
  return Object.entries(input).sort(([a], [b]) => (a < b ? -1 : 1));
}

export type Mapping<Shape extends z.ZodRawShape> = Readonly<z.output<z.ZodObject<Shape>>>;

/** Known keys only. One with no value counts as left out. */
export function mapping<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<Mapping<Shape>> {
  // An unknown key stays to be refused: `{user:admin}` is one, with no value.
  const isKept = (value: unknown, key: string): boolean => !isNothing(value) || !Object.hasOwn(shape, key);
  return z.preprocess((input) => entriesKept(input, isKept), z.strictObject(shape));
}

export function allOptional<Shape extends z.ZodRawShape>(
  shape: Shape,
): { [Key in keyof Shape]: z.ZodOptional<Shape[Key]> } {
  return z.object(shape).partial().shape;
}

/** `true`, `false`, or a mapping. `false` leaves the key with no value. */
export function switchable<T>(settings: z.ZodType<T>): z.ZodOptional<z.ZodType<T | undefined>> {
  const asSettings = (input: unknown): unknown => {
    const on = asBoolean(input);
    if (typeof on !== "boolean") return input;
    return on ? {} : undefined;
  };
  return z
    .preprocess(asSettings, settings.optional())
    .meta({ type: ["object", "boolean"] })
    .optional();
}

/** Keys of the user's choosing. `null` takes out an earlier file's entry, while an empty value is a value. */
export function dictionary<T>(key: z.ZodType<string>, value: z.ZodType<T>): z.ZodType<Readonly<Record<string, T>>> {
  const isGiven = (entry: unknown): boolean => !isNothing(entry) || (entry instanceof Literal && entry.text === "");
  return z.preprocess(
    (input, context) => {
      const kept = entriesKept(input, isGiven);
      if (isMapping(kept)) refuseTwins(Object.keys(kept), key, context);
      return kept;
    },
    z.record(key, value),
  );
}

/** Two spellings of one key, such as `v` and `--v`, of which only the last would count. */
function refuseTwins(keys: readonly string[], key: z.ZodType<string>, context: z.RefinementCtx): void {
  const spellings = new Map<string, string>();
  for (const written of keys) {
    const canonical = key.safeParse(written).data ?? written;
    const twin = spellings.get(canonical);
    spellings.set(canonical, written);
    if (twin === undefined) continue;
    refuseKey(context, written, `is the same key as ${shown(twin)}`, "Keep one of the two.", "config.duplicate-key");
  }
}

export function list<T>(item: z.ZodType<T>): z.ZodType<readonly T[]> {
  return z.array(item);
}

/** A list of short values, where one alone needs no brackets. */
export function words<T>(item: z.ZodType<T>): z.ZodType<readonly T[]> {
  return z
    .preprocess((input) => (typeof input === "string" || input instanceof Literal ? [input] : input), z.array(item))
    .meta({ type: ["array", "string"] });
}

function asJson(input: unknown): Json {
  if (input instanceof Literal) {
    // Kubernetes reads YAML 1.1, where `defaultMode: 0644` is octal.
    if (/^0[0-7]+$/.test(input.text)) return Number.parseInt(input.text, 8);
    return typeof input.value === "number" && !Number.isFinite(input.value) ? input.text : input.value;
  }
  if (Array.isArray(input)) return input.map(asJson);
  if (!isMapping(input)) return input as Json;
  return Object.fromEntries(sortedEntries(input).map(([key, value]) => [key, asJson(value)]));
}

/** Another program's settings, passed on unread. */
export const freeForm: z.ZodType<JsonObject> = z.preprocess(asJson, z.record(z.string(), z.custom<Json>()));
