import { isJsonObject, type Json, type JsonObject } from "./json.ts";

/** A JSON Merge Patch (RFC 7386): mappings merge deeply, `null` deletes a key, anything else replaces. */
export function mergeJson(base: JsonObject, over: JsonObject): JsonObject {
  // A Map, so that a key named `__proto__` stays a key.
  const merged = new Map<string, Json | undefined>(Object.entries(base));
  for (const [key, value] of Object.entries(over)) {
    const below = merged.get(key);
    if (value === null) merged.delete(key);
    else if (isJsonObject(value)) merged.set(key, mergeJson(isJsonObject(below) ? below : {}, value));
    else if (value !== undefined) merged.set(key, value);
  }
  return Object.fromEntries(merged);
}
