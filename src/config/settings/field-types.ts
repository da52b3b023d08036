import { isJsonObject, type Json, type JsonObject } from "../../base/json.ts";
import { conflict, warning } from "../checks/check.ts";
import { bare, nearest, type Path, type Problem } from "../problem.ts";
import { FIELDS_KNOWN_THROUGH, type FieldType, TYPES, type UpstreamField } from "./upstream-fields.ts";

export interface Reference {
  readonly kind: string;
  readonly fields: ReadonlyMap<string, UpstreamField>;
  /** The cluster's Kubernetes version. */
  readonly version: string;
}

const ENTRY_TYPES: Partial<Record<FieldType, FieldType>> = { stringMap: "string", booleanMap: "boolean" };

/** The programs pass over a field that they do not know with only a line in their log. */
export function* fieldProblems(at: Path, config: JsonObject, reference: Reference, prefix = ""): Iterable<Problem> {
  const names = [...reference.fields.keys()].filter((name) => name.startsWith(prefix));
  const keys = [...new Set(names.map((name) => name.slice(prefix.length).replace(/\..*/, "")))];
  for (const [key, value = null] of Object.entries(config)) {
    const path = [...at, key];
    const field = reference.fields.get(prefix + key);
    if (!keys.includes(key)) yield unknownField(path, key, keys, reference);
    else if (field?.since && minorOf(reference.version) < minorOf(field.since)) {
      yield conflict(
        path,
        `would be ignored before Kubernetes ${field.since}`,
        "Remove it until the cluster runs that version.",
      );
    } else if (!field && isJsonObject(value)) yield* fieldProblems(path, value, reference, `${prefix}${key}.`);
    else yield* typeProblems(path, value, field?.type ?? "mapping");
  }
}

function* typeProblems(path: Path, value: Json, type: FieldType): Iterable<Problem> {
  const [[what, fits], entryType] = [TYPES[type], ENTRY_TYPES[type]];
  if (value === null) return;
  if (!fits(value)) yield conflict(path, "is of the wrong type", `Write it as ${what}.`, "config.wrong-type");
  else if (entryType) {
    for (const [key, entry] of Object.entries(value)) yield* typeProblems([...path, key], entry, entryType);
  }
}

function unknownField(path: Path, key: string, keys: readonly string[], { kind, fields, version }: Reference): Problem {
  const message = `is not a field of the ${kind}`;
  const elsewhere = [...fields.keys()].find((name) => [name, name.replace(/.*\./, "")].map(bare).includes(bare(key)));
  const guess = nearest(key, keys) ?? elsewhere?.replaceAll(".", ": ");
  if (guess) return conflict(path, message, `Did you mean ${guess}?`, "config.unknown-key");
  const fix = `Kubernetes' reference for the ${kind} lists the fields.`;
  return minorOf(version) > minorOf(FIELDS_KNOWN_THROUGH)
    ? warning(path, `${message} that this Bootkeel knows`, fix)
    : conflict(path, message, fix, "config.unknown-key");
}

function minorOf(version: string): number {
  return Number(version.split(".")[1]);
}
