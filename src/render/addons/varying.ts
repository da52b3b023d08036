import { sha256 } from "../../base/digest.ts";
import type { Json } from "../../base/json.ts";
import type { KubeObject } from "../../kube/objects.ts";
import type { AddonObject, FieldPath } from "./resolved.ts";

type Fields = Readonly<Record<string | number, Json | undefined>>;

/** Where two renderings of one object differ. */
export function differingPaths(left: Json | undefined, right: Json | undefined): FieldPath[] {
  if (left === right) return [];
  if (!hasFields(left) || !hasFields(right) || `${Object.keys(left)}` !== `${Object.keys(right)}`) return [[]];
  return Object.keys(left).flatMap((key) =>
    differingPaths((left as Fields)[key], (right as Fields)[key]).map((path) => [key, ...path]),
  );
}

/** The object with the values that `live` has for its varying fields. */
export function withFirstValues({ object, varying }: AddonObject, live: KubeObject | undefined): KubeObject {
  return varying.reduce((current, path) => {
    const value = path.reduce<Json | undefined>((at, key) => (hasFields(at) ? (at as Fields)[key] : undefined), live);
    return value === undefined ? current : (withValue(current, path, value) as KubeObject);
  }, object);
}

/** A digest that is the same for every rendering. */
export function stableDigest({ object, varying }: AddonObject): string {
  return sha256(JSON.stringify(varying.reduce<Json>((current, path) => withValue(current, path, null), object))).slice(
    0,
    16,
  );
}

function withValue(document: Json | undefined, [key, ...rest]: FieldPath, value: Json): Json {
  if (key === undefined) return value;
  const changed = withValue((document as Fields)[key], rest, value);
  return Array.isArray(document) ? document.with(Number(key), changed) : { ...(document as Fields), [key]: changed };
}

function hasFields(value: Json | undefined): value is Exclude<Json, string | number | boolean | null> {
  return typeof value === "object" && value !== null;
}
