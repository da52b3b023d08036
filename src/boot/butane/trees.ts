import { readdirSync, readFileSync, readlinkSync, statSync } from "node:fs";
import { join, posix } from "node:path";
import { isJsonObject, type Json, type JsonObject } from "../../base/json.ts";
import { badSnippet } from "../ignition/parse.ts";
import { compactResource } from "../ignition/resource.ts";
import { type SnippetSource, withLocal } from "./local.ts";

interface Found {
  readonly list: "files" | "links";
  readonly node: JsonObject;
}

/** Turns `storage.trees` into files and links. An entry that the snippet lists itself may add an owner or a mode. */
export function withTrees(config: JsonObject, source: SnippetSource): JsonObject {
  if (!isJsonObject(config.storage) || !Array.isArray(config.storage.trees)) return config;
  const { trees: _, ...storage } = config.storage;
  const lists = { files: [storage.files ?? []].flat() as Json[], links: [storage.links ?? []].flat() as Json[] };
  for (const { list, node } of config.storage.trees.flatMap((tree) => nodesOf(tree, source))) {
    const index = lists[list].findIndex((listed) => isJsonObject(listed) && listed.path === node.path);
    const listed = lists[list][index];
    if (!isJsonObject(listed)) lists[list].push(node);
    else if ((listed.contents ?? listed.target) === undefined) lists[list][index] = { ...node, ...listed };
    else throw badSnippet(source.origin, `${node.path} comes from a tree, and is given again`, "Keep one of the two.");
  }
  const filled = Object.entries(lists).filter(([, nodes]) => nodes.length > 0);
  return { ...config, storage: { ...storage, ...Object.fromEntries(filled) } };
}

function nodesOf(tree: Json, source: SnippetSource): Found[] {
  const { local, path = "/", ...rest } = isJsonObject(tree) ? tree : ({} as JsonObject);
  if (Object.keys(rest).length > 0) {
    throw badSnippet(source.origin, "Bootkeel knows only local and path in storage.trees", "", "snippet.unsupported");
  }
  return withLocal(local, source, (folder) => walk(folder, String(path), source.origin));
}

function walk(folder: string, destination: string, origin: string): Found[] {
  const entries = readdirSync(folder, { withFileTypes: true }).sort((a, b) => (a.name < b.name ? -1 : 1));
  return entries.flatMap((entry): Found[] => {
    const [from, path] = [join(folder, entry.name), posix.join(destination, entry.name)];
    if (entry.isDirectory()) return walk(from, path, origin);
    if (entry.isSymbolicLink()) return [{ list: "links", node: { path, target: readlinkSync(from) } }];
    if (!entry.isFile()) throw badSnippet(origin, `${from} is no file, folder or link`, "Take it out of the tree.");
    const mode = statSync(from).mode & 0o111 ? 0o755 : 0o644;
    return [{ list: "files", node: { path, mode, contents: compactResource(readFileSync(from)) } }];
  });
}
