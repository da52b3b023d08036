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
