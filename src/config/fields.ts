import * as z from "zod";
import type { Json } from "../base/json.ts";
import type { Path } from "./problem.ts";
import { clusterFile } from "./schema/file.ts";

/** The part of JSON Schema that the cluster file's schema uses. */
export interface Field {
  readonly title?: string;
  readonly description?: string;
  readonly type?: string | readonly string[];
  readonly enum?: readonly string[];
  readonly default?: Json;
  readonly minimum?: number;
  readonly maximum?: number;
  readonly properties?: Readonly<Record<string, Field>>;
  readonly patternProperties?: Readonly<Record<string, Field>>;
  readonly required?: readonly string[];
  readonly additionalProperties?: Field | boolean;
  readonly items?: Field;
  readonly anyOf?: readonly Field[];
}

let cached: Field | undefined;

/** The JSON Schema for editors. It also drives `explain`, the reference page and the hints for unknown keys. */
export function jsonSchema(): Field {
  cached ??= {
    ...(z.toJSONSchema(clusterFile, { io: "input", target: "draft-7", unrepresentable: "any", override }) as Field),
    title: "Bootkeel cluster file",
    description: "One Kubernetes cluster: its machines, networks and settings.",
    patternProperties: { "^x-": { description: "Ignored: a place for YAML anchors." } },
  };
  return cached;
}

/** zod takes a key whose value is preprocessed for an optional one. */
function override({ zodSchema, jsonSchema }: { zodSchema: unknown; jsonSchema: z.core.JSONSchema.BaseSchema }): void {
  if (!(zodSchema instanceof z.ZodObject)) return;
  const required = Object.entries(zodSchema.shape)
    .filter(([, value]) => !(value instanceof z.ZodOptional || value instanceof z.ZodPrefault))
    .map(([key]) => key)
    // A pool's limits stand in for its count.
    .filter((key) => !(key === "count" && "min" in zodSchema.shape));
  if (required.length > 0) jsonSchema.required = required;
}

function formsOf(field: Field): readonly Field[] {
  return field.anyOf?.flatMap(formsOf) ?? [field];
}

/** What a list holds, or a mapping whose keys the user chooses. */
export function entryOf(field: Field): Field | undefined {
  return formsOf(field)
    .map((form) => form.items ?? form.additionalProperties)
    .find((entry) => typeof entry === "object");
}

/** The fixed keys directly under a field. */
export function keysOf(field: Field): ReadonlyMap<string, Field> {
  return new Map(formsOf(field).flatMap((form) => Object.entries(form.properties ?? {})));
}

function isRequired(parent: Field, key: string): boolean {
  return formsOf(parent).some((form) => form.required?.includes(key));
}

export function fieldAt(path: Path): Field | undefined {
  return path.reduce<Field | undefined>(
    (field, step) => field && (keysOf(field).get(String(step)) ?? entryOf(field)),
    jsonSchema(),
  );
}

export interface NamedField {
  /** `machines[].role` or `groups.NAME.labels`. */
  readonly name: string;
  readonly key: string;
  readonly field: Field;
  readonly required: boolean;
}

/** The keys one level down, looking through lists and named entries. A secret's `env` and `file` are left out. */
export function childrenOf(name: string, field: Field): NamedField[] {
  if (field.title?.includes("secret")) return [];
  const entry = entryOf(field);
  if (entry) return childrenOf(formsOf(field).some((form) => form.items) ? `${name}[]` : `${name}.NAME`, entry);
  return [...keysOf(field)].map(([key, child]) => ({
    name: name === "" ? key : `${name}.${key}`,
    key,
    field: child,
    required: isRequired(field, key),
  }));
}

export function descendantsOf(name: string, field: Field): NamedField[] {
  return childrenOf(name, field).flatMap((child) => [child, ...descendantsOf(child.name, child.field)]);
}

let everyField: readonly NamedField[] | undefined;

export function allFields(): readonly NamedField[] {
  everyField ??= descendantsOf("", jsonSchema());
  return everyField;
}

/** A field's type in words: `list of text`. */
export function typeText(field: Field): string {
  if (field.title?.includes("secret")) return field.title;
  if (field.enum) return field.enum.join(" | ");
  if (field.anyOf) return field.anyOf.map(typeText).join(" | ");
  if (field.items) return field.title ?? `list of ${typeText(field.items)}`;
  if (String(field.type) === "object,boolean") return "true | false | mapping";
  if (field.type === "object") return "mapping";
  if (field.type === "boolean") return "true | false";
  return field.type === "integer" ? `${field.minimum} to ${field.maximum}` : "text";
}
