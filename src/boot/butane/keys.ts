import { readFileSync } from "node:fs";
import { isJsonObject, type Json, type JsonObject } from "../../base/json.ts";
import { readTextSync } from "../../base/text.ts";
import { badSnippet } from "../ignition/parse.ts";
import { compactResource, dataUrl } from "../ignition/resource.ts";
import { type SnippetSource, withLocal } from "./local.ts";

/** The keys whose values Ignition fetches, and for which Butane also takes `inline` and `local`. */
const RESOURCES = new Set(["contents", "append", "key_file", "merge", "replace", "certificate_authorities"]);

function ignitionKey(key: string): string {
  return key.replace(/_mib$/, "MiB").replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
}

export function butaneKey(key: string): string {
  return key.replace(/MiB$/, "_mib").replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}

/** Respells every key, and puts in the content of what is given inline or as a local file. */
export function asIgnitionKeys(body: JsonObject, source: SnippetSource): JsonObject {
  const convert = (value: Json | undefined, parent: string): Json => {
    if (Array.isArray(value)) return value.map((entry) => convert(entry, parent));
    if (!isJsonObject(value)) return value ?? null;
    const given = Object.fromEntries(Object.entries(value).filter(([, child]) => child !== null));
    const entries = Object.entries(withContent(given, parent, source));
    return Object.fromEntries(entries.map(([key, child]) => [ignitionKey(key), convert(child, key)]));
  };
  return convert(body, "") as JsonObject;
}

function withContent(given: JsonObject, parent: string, source: SnippetSource): JsonObject {
  const onlyOne = (...keys: string[]): void => {
    const used = keys.filter((key) => given[key] !== undefined);
    if (used.length > 1) throw badSnippet(source.origin, `${parent} has both ${used.join(" and ")}`, "Keep one.");
  };
  if (RESOURCES.has(parent)) {
    onlyOne("source", "inline", "local");
    const { inline, local, ...rest } = given;
    const content = local === undefined ? inline : withLocal(local, source, (path) => readFileSync(path));
    if (content === undefined) return given;
    if (typeof content !== "string" && !Buffer.isBuffer(content)) {
      throw badSnippet(source.origin, `${parent}.inline is not text`, "Write it as a block, after |.");
    }
    // Content that names its compression is compressed already, or is not to be.
    return { ...rest, ...(rest.compression === undefined ? compactResource(content) : { source: dataUrl(content) }) };
  }
  if ((parent === "units" || parent === "dropins") && given.contents_local !== undefined) {
    onlyOne("contents", "contents_local");
    const { contents_local: local, ...rest } = given;
    return { ...rest, contents: withLocal(local, source, readTextSync) };
  }
  if (parent === "users" && given.ssh_authorized_keys_local !== undefined) {
    const { ssh_authorized_keys_local: files, ssh_authorized_keys: keys = [], ...rest } = given;
    const texts = [files].flat().map((file) => withLocal(file, source, readTextSync));
    return {
      ...rest,
      ssh_authorized_keys: [keys, texts.flatMap((text) => text.split(/\r?\n/)).filter(Boolean)].flat(),
    };
  }
  return given;
}
