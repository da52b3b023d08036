import type { Stored } from "./types.ts";

type Addressable = Stored & { readonly apiVersion: string; readonly kind: string };

/** An object of a namespaced kind must name its namespace. */
export function objectPath({ apiVersion, kind, metadata }: Addressable): string {
  return `${collectionPath(apiVersion, kind, metadata.namespace)}/${encodeURIComponent(metadata.name)}`;
}

export function collectionPath(apiVersion: string, kind: string, namespace?: string): string {
  const root = apiVersion.includes("/") ? "/apis" : "/api";
  const scope = namespace ? `/namespaces/${encodeURIComponent(namespace)}` : "";
  return `${root}/${apiVersion}${scope}/${resourceOf(kind)}`;
}

export function withQuery(path: string, query: Readonly<Record<string, string>>): string {
  return `${path}${path.includes("?") ? "&" : "?"}${new URLSearchParams(query)}`;
}

/** The plural that every built-in kind follows, as do custom kinds by convention. */
function resourceOf(kind: string): string {
  const name = kind.toLowerCase();
  if (name === "endpoints") return name;
  if (/[^aeiou]y$/.test(name)) return `${name.slice(0, -1)}ies`;
  return /(s|x|ch|sh)$/.test(name) ? `${name}es` : `${name}s`;
}
