import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { parseAllDocuments, type ScalarTag, type Tags } from "yaml";
import { BadInput, BootkeelError, hasCode, messageOf } from "../../base/errors.ts";
import { isJsonObject, type Json } from "../../base/json.ts";
import { readText } from "../../base/text.ts";
import type { KubeObject } from "../../kube/objects.ts";

/** Kubernetes and Helm read YAML 1.1. The library's own 1.1 also makes dates, and numbers of `.` and `1:30`. */
const YAML_1_1: readonly ScalarTag[] = [
  { tag: "tag:yaml.org,2002:int", default: true, test: /^0[0-7]+$/, resolve: (text) => Number.parseInt(text, 8) },
  {
    tag: "tag:yaml.org,2002:bool",
    default: true,
    test: /^(?:[yYnN]|[Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF)$/,
    resolve: (text) => /^(?:y|on)/i.test(text),
  },
];

/** The documents that are not empty. An error quotes none of the text, which may be a Secret. */
export function documentsIn(text: string, where: string): Json[] {
  const customTags = (tags: Tags): Tags => [...YAML_1_1, ...tags];
  const options = { customTags, merge: true, uniqueKeys: false, logLevel: "silent" } as const;
  return parseAllDocuments(text, options).flatMap((document) => {
    const [error] = document.errors;
    if (error) throw unreadable(`${where}:${error.linePos?.[0].line}`, error.code.toLowerCase().replaceAll("_", " "));
    try {
      const value = document.toJS() as Json;
      return value === null ? [] : [value];
    } catch (failure) {
      throw unreadable(where, messageOf(failure));
    }
  });
}

/** Each line of each text and number. */
export function leavesOf(value: Json | undefined): string[] {
  if (typeof value === "object") return Object.values(value ?? {}).flatMap(leavesOf);
  return typeof value === "boolean" ? [] : String(value).split("\n").filter(Boolean);
}

function unreadable(where: string, why: string): BootkeelError {
  return badManifest(where, `it is not YAML or JSON: ${why}`, "Correct it. A template needs to be in a Helm chart.");
}

/** Checks that each document is an object, or a List of them. */
export function objectsOf(documents: readonly Json[], where: string): KubeObject[] {
  return documents.flatMap((document, index) => {
    const { apiVersion, kind, metadata, items } = isJsonObject(document) ? document : ({} as Record<string, Json>);
    if (typeof kind === "string" && kind.endsWith("List") && Array.isArray(items)) return objectsOf(items, where);
    if (kind === "Kustomization" && String(apiVersion).startsWith("kustomize.config")) {
      throw badManifest(where, "it is a Kustomization", "Save what `kubectl kustomize` prints, and name that file.");
    }
    const { name, namespace } = isJsonObject(metadata) ? metadata : ({} as Record<string, Json>);
    const sound = {
      apiVersion: typeof apiVersion === "string" && /^(?:[a-z0-9][a-z0-9.-]*\/)?[a-z0-9]+$/.test(apiVersion),
      kind: typeof kind === "string" && /^\w+$/.test(kind),
      "metadata.name": typeof name === "string" && !/^\.{0,2}$/.test(name),
      "metadata.namespace": typeof (namespace ?? "") === "string",
    };
    const [field] = Object.entries(sound).find(([, ok]) => !ok) ?? [];
    if (!field) return [document as KubeObject];
    const fix = "Each object needs an apiVersion, a kind and a metadata.name, all as text.";
    throw badManifest(where, `its object ${index + 1} has no usable ${field}`, fix);
  });
}

/** A file's objects, or those of a folder's YAML and JSON files at any depth, in the order of their names. */
export async function objectsAt(path: string): Promise<KubeObject[]> {
  const isFolder = (await stat(path).catch(() => undefined))?.isDirectory();
  const names = isFolder ? await readdir(path, { recursive: true }) : [""];
  const files = names.filter((name) => !isFolder || (/\.(?:ya?ml|json)$/i.test(name) && !/(?:^|[/\\])\./.test(name)));
  const objects: KubeObject[] = [];
  for (const file of files.sort().map((name) => join(path, name))) {
    objects.push(...objectsOf(documentsIn(await textAt(file), file), file));
  }
  // Else a folder that was emptied by mistake would prune the addon.
  if (objects.length === 0) throw badManifest(path, "it holds no objects", "Take it out of the addon's manifests.");
  return objects;
}

export function textAt(path: string): Promise<string> {
  return readText(path).catch((error: unknown) => {
    if (error instanceof BootkeelError) throw error;
    const why = hasCode(error, "ENOENT") ? "it does not exist" : `it cannot be read: ${messageOf(error)}`;
    throw badManifest(path, why, "Check the path. A relative one starts from the first cluster file's folder.");
  });
}

export function badManifest(where: string, why: string, fix: string): BootkeelError {
  return new BadInput("addon.bad-manifest", `an addon's file is unusable: ${why}`, { where, fix });
}
