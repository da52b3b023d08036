import { isDeepStrictEqual } from "node:util";
import { BadInput, type BootkeelError } from "../base/errors.ts";
import { isJsonObject, type Json, type JsonObject } from "../base/json.ts";
import type { Cluster, ComponentKey } from "../config/cluster.ts";

class PatchFault extends Error {}

/** Applies a component's patches in order. Health gates and repairs find the result by its name, so that stays. */
export function patched(object: JsonObject, cluster: Cluster, key: ComponentKey): JsonObject {
  return cluster.components[key].patches.reduce<JsonObject>((current, patch, index) => {
    const fail = (reason: string): BootkeelError => badPatch(key, reason, index);
    const result = withPatch(current, patch, fail);
    const changed = ["name", "namespace"].find((field) => metadataOf(result)[field] !== metadataOf(object)[field]);
    if (changed) throw fail(`metadata.${changed} must stay ${metadataOf(object)[changed]}`);
    return result;
  }, object);
}

function metadataOf({ metadata }: JsonObject): JsonObject {
  return isJsonObject(metadata) ? metadata : {};
}

/** A mapping is merged, a list is a JSON Patch (RFC 6902). */
export function withPatch(
  object: JsonObject,
  patch: JsonObject | readonly JsonObject[],
  fail: (reason: string) => BootkeelError,
): JsonObject {
  try {
    const result = isJsonObject(patch) ? merge(object, patch) : patch.reduce<Json>(applyOperation, object);
    if (!isJsonObject(result) || result.kind !== object.kind) throw new PatchFault(`the result is no ${object.kind}`);
    return result;
  } catch (error) {
    throw error instanceof PatchFault ? fail(error.message) : error;
  }
}

export function badPatch(key: ComponentKey, reason: string, index?: number): BootkeelError {
  return new BadInput("render.bad-patch", `a patch cannot be applied: ${reason}`, {
    where: `components.${key}.patches${index === undefined ? "" : `[${index}]`}`,
    fix: "Correct the patch. Without it, `bootkeel render --out DIR` writes the object that it applies to.",
  });
}

/** As a JSON Merge Patch, except that lists of named items merge by name, and `$patch: delete` drops an item. */
function merge(base: Json | undefined, over: Json): Json {
  if (isNamedList(over) && (base === undefined || isNamedList(base))) {
    const items = [...(base ?? [])];
    for (const { $patch, ...item } of over) {
      const found = items.findIndex(({ name }) => name === item.name);
      const at = found < 0 ? items.length : found;
      items.splice(at, 1, ...($patch === "delete" ? [] : [merge(items[at], item) as JsonObject]));
    }
    return items;
  }
  if (!isJsonObject(over)) return over;
  const merged = new Map(Object.entries(isJsonObject(base) ? base : {}));
  for (const [name, value] of Object.entries(over)) {
    if (value === null) merged.delete(name);
    else if (value !== undefined) merged.set(name, merge(merged.get(name), value));
  }
  return Object.fromEntries(merged);
}

function isNamedList(value: Json): value is readonly JsonObject[] {
  return Array.isArray(value) && value.length > 0 && value.every((item) => isJsonObject(item) && "name" in item);
}

function applyOperation(document: Json, { op, path, from, value }: JsonObject): Json {
  const target = pointer(path, "path");
  if (op === "remove") return edit(document, target, op, null);
  if (op === "copy" || op === "move") {
    const source = pointer(from, "from");
    const taken = valueAt(document, source);
    return edit(op === "move" ? edit(document, source, "remove", null) : document, target, "add", taken);
  }
  if (op !== "add" && op !== "replace" && op !== "test") {
    throw new PatchFault(`op ${JSON.stringify(op)} is not add, remove, replace, move, copy or test`);
  }
  if (value === undefined) throw new PatchFault(`${op} at ${path} has no value`);
  if (op !== "test") return edit(document, target, op, value);
  if (!isDeepStrictEqual(valueAt(document, target), value)) throw new PatchFault(`the test of ${path} fails`);
  return document;
}

function pointer(text: Json | undefined, field: string): string[] {
  if (typeof text !== "string" || !text.startsWith("/")) throw new PatchFault(`${field} must start with /`);
  const [, ...tokens] = text.split("/");
  return tokens.map((token) => token.replaceAll("~1", "/").replaceAll("~0", "~"));
}

function valueAt(document: Json, path: readonly string[]): Json {
  return path.reduce<Json>((parent, token, depth) => {
    const child = new Map(typeof parent === "object" ? Object.entries(parent ?? {}) : []).get(token);
    if (child === undefined) throw new PatchFault(`/${path.slice(0, depth + 1).join("/")} does not exist`);
    return child;
  }, document);
}

function edit(document: Json, path: readonly string[], op: "add" | "remove" | "replace", value: Json): Json {
  const token = path.at(-1);
  if (token === undefined) return value;
  if (op !== "add") valueAt(document, path);
  const parentPath = path.slice(0, -1);
  const parent = valueAt(document, parentPath);
  if (isJsonObject(parent)) {
    const { [token]: _removed, ...rest } = parent;
    return edit(document, parentPath, "replace", op === "remove" ? rest : { ...parent, [token]: value });
  }
  if (!Array.isArray(parent) || !(token === "-" || (/^\d+$/.test(token) && Number(token) <= parent.length))) {
    throw new PatchFault(`/${parentPath.join("/")} has no place ${token}`);
  }
  const index = token === "-" ? parent.length : Number(token);
  const changed = parent.toSpliced(index, op === "add" ? 0 : 1, ...(op === "remove" ? [] : [value]));
  return edit(document, parentPath, "replace", changed);
}
