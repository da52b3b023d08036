import type { Secret } from "../../base/secret.ts";
import type { AddonOptions } from "../../config/cluster.ts";
import type { KubeObject } from "../../kube/objects.ts";
import type { LoadedImage } from "../../release/addons/source.ts";
import type { Blob } from "../../release/release.ts";

export type FieldPath = readonly (string | number)[];

export interface AddonObject {
  /** With its namespace. A Secret has only `data`. */
  readonly object: KubeObject;
  /** Fields that its chart makes up anew at each rendering, such as passwords. They keep their first values. */
  readonly varying: readonly FieldPath[];
}

/** An addon once its sources have been read, Bootkeel's own and the user's alike. */
export interface ResolvedAddon extends Omit<AddonOptions, "patches"> {
  readonly name: string;
  /** Its place in the cluster file. */
  readonly where: string;
  readonly after: readonly string[];
  readonly early: boolean;
  readonly objects: readonly AddonObject[];
  /** Helm's hooks, which run when `revision` changes. */
  readonly hooks: readonly KubeObject[];
  /** A digest of its objects. */
  readonly revision: string;
  /** Any of its objects may hold a secret. */
  readonly secret: boolean;
}

export interface ResolvedAddons {
  /** Each comes after those that it names in `after`. */
  readonly addons: readonly ResolvedAddon[];
  /** For every machine. */
  readonly images: readonly LoadedImage[];
  /** What was downloaded, for a bundle. */
  readonly files: readonly (Blob & { readonly name: string })[];
  /** By the placeholders in Secrets' `data`. */
  readonly concealed: ReadonlyMap<string, Secret>;
}

export const NO_ADDONS: ResolvedAddons = { addons: [], images: [], files: [], concealed: new Map() };

/** No base64 starts this way. */
export const CONCEALED = "concealed:";

export function revealed(object: KubeObject, concealed: ResolvedAddons["concealed"]): KubeObject {
  if (!isSecret(object)) return object;
  const data = Object.entries(object.data ?? {}).map(([key, value]) => {
    const secret = concealed.get(String(value));
    return [key, secret ? Buffer.from(secret.reveal()).toString("base64") : value];
  });
  return { ...object, data: Object.fromEntries(data) };
}

export function isSecret({ apiVersion, kind }: KubeObject): boolean {
  return apiVersion === "v1" && kind === "Secret";
}
