import { BootkeelError } from "./errors.ts";
import { isJsonObject, type Json, type JsonObject, jsonObjectIn } from "./json.ts";

type Kind = "string" | "number" | "object" | "array";

/** How to know a JSON document that Bootkeel stored. It needs no schema library, so the agent can afford it. */
export interface Outline {
  /** The newest that is known, if above 1. The earlier ones have the same outline. */
  readonly version?: number;
  /** What readers rely on, by dotted path. */
  readonly fields: Readonly<Record<string, Kind>>;
}

export interface StoredFormat extends Outline {
  /** A file or a key. It goes in the message, which is all that the agent's log shows. */
  readonly name: string;
  readonly codes: { readonly damaged: string; readonly newer: string };
  /** What mends a damaged one. */
  readonly fix: string;
  /** Where upgrading this Bootkeel is not the way out. */
  readonly newerFix?: string;
}

/** Only a greater version is newer: a missing or odd one is damage. */
export function judgeStored<T extends object>(text: string, outline: Outline): T | "damaged" | "newer" {
  const document = jsonObjectIn(text);
  if (!document) return "damaged";
  const version = Number.isInteger(document.version) ? Number(document.version) : 0;
  if (version > (outline.version ?? 1)) return "newer";
  const fits = Object.entries(outline.fields).every(([path, kind]) => kindAt(document, path) === kind);
  return version >= 1 && fits ? (document as T) : "damaged";
}

/** Its errors quote none of the text, which may be a secret. */
export function openStored<T extends object>(text: string, format: StoredFormat, where?: string): T {
  const found = judgeStored<T>(text, format);
  if (typeof found === "string") throw storedError(found, format, where);
  return found;
}

export function storedError(
  problem: "damaged" | "newer",
  { name, codes, fix, newerFix = "Upgrade Bootkeel." }: Omit<StoredFormat, keyof Outline>,
  where?: string,
): BootkeelError {
  return problem === "newer"
    ? new BootkeelError(codes.newer, `a newer Bootkeel wrote ${name}`, { where, fix: newerFix })
    : new BootkeelError(codes.damaged, `${name} is damaged: it is not what Bootkeel wrote`, { where, fix });
}

function kindAt(document: JsonObject, path: string): string {
  const step = (value: Json | undefined, key: string): Json | undefined =>
    isJsonObject(value) ? value[key] : undefined;
  const value = path.split(".").reduce(step, document);
  return Array.isArray(value) ? "array" : typeof (value ?? undefined);
}
