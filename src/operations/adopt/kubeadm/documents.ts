import { posix } from "node:path";
import { parse } from "yaml";
import { tried } from "../../../base/errors.ts";
import { isJsonObject, type Json, type JsonObject } from "../../../base/json.ts";
import { valueAt } from "../../../config/settings/leaves.ts";
import type { MachineSurvey, SurveyedFile } from "../survey/types.ts";

/** As Kubernetes reads it: YAML 1.1, where the last of two keys counts. Undefined if it is no mapping. */
export function documentIn(text: string | undefined): JsonObject | undefined {
  const options = { version: "1.1", uniqueKeys: false, logLevel: "error" } as const;
  const value: unknown = tried(() => JSON.parse(JSON.stringify(parse(text ?? "", options))));
  return isJsonObject(value) ? value : undefined;
}

/** `path` has dots between its keys. */
export function objectAt(root: Json | undefined, path: string): JsonObject {
  const value = valueAt(root, path.split("."));
  return isJsonObject(value) ? value : {};
}

export function objectsAt(root: Json | undefined, path: string): JsonObject[] {
  const value = valueAt(root, path.split("."));
  return Array.isArray(value) ? value.filter(isJsonObject) : [];
}

export function textAt(root: Json | undefined, path: string): string | undefined {
  const value = valueAt(root, path.split("."));
  return typeof value === "string" && value !== "" ? value : undefined;
}

export function wordsAt(root: Json | undefined, path: string): string[] {
  const value = valueAt(root, path.split("."));
  return Array.isArray(value) ? value.map(String) : [];
}

export function fileOn({ files }: MachineSurvey, path: string | undefined): SurveyedFile | undefined {
  return path?.startsWith("/") ? files[posix.normalize(path)] : undefined;
}

// Many parts of the translation ask for the same manifest.
const parsed = new WeakMap<SurveyedFile, JsonObject | undefined>();

export function documentOn(machine: MachineSurvey, path: string | undefined): JsonObject | undefined {
  const file = fileOn(machine, path);
  if (file && !parsed.has(file)) parsed.set(file, documentIn(file.content.reveal()));
  return file && parsed.get(file);
}

export function isInside(path: string, folder: string): boolean {
  return posix.join(path, "/").startsWith(posix.join(folder, "/"));
}
