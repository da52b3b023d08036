import { tried } from "./errors.ts";
export type Json = string | number | boolean | null | readonly Json[] | JsonObject;

export interface JsonObject {
  readonly [key: string]: Json | undefined;
}

export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Says nothing about text that it cannot read, since that may be a secret. */
export function jsonObjectIn(text: string): JsonObject | undefined {
  const value: unknown = tried(() => JSON.parse(text));
  return isJsonObject(value) ? value : undefined;
}

/** Escapes the characters that Kubernetes' YAML reader refuses raw, or takes for line breaks. They must be in double quotes. */
export function escapedForYaml(text: string): string {
  const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(/[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g, escaped);
}
