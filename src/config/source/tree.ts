import type { Path } from "../problem.ts";

/** An unquoted number, boolean or nothing. The schema decides whether its text or its value is meant: `1.30`. */
export class Literal {
  readonly text: string;
  readonly value: number | boolean | null;

  constructor(text: string, value: number | boolean | null) {
    this.text = text;
    this.value = value;
  }
}

/** What a file says, and where: `at` is `FILE:LINE:COLUMN` of the key, or of the item in a list. */
export interface Tree {
  readonly at: string;
  readonly content: string | Literal | Tree[] | Map<string, Tree>;
}

export function plainOf({ content }: Tree): unknown {
  if (content instanceof Map) return Object.fromEntries([...content].map(([key, child]) => [key, plainOf(child)]));
  return Array.isArray(content) ? content.map(plainOf) : content;
}

export function locateIn(tree: Tree, path: Path): string {
  const [step, ...rest] = path;
  const child = step === undefined ? undefined : childOf(tree, step);
  return child ? locateIn(child, rest) : tree.at;
}

function childOf({ content }: Tree, step: string | number): Tree | undefined {
  if (typeof step === "number") return Array.isArray(content) ? content[step] : undefined;
  if (!(content instanceof Map)) return undefined;
  // The schema lowers the case of names and takes the dashes off flags.
  return content.get(step) ?? [...content].find(([key]) => key.toLowerCase().replace(/^-+/, "") === step)?.[1];
}

/** A later file over an earlier one. Mappings merge, machines and pools merge by name, anything else replaces. */
export function mergeTrees(base: Tree, over: Tree, path: Path = []): Tree {
  if (over.content instanceof Literal && over.content.text === "") return base;
  if (Array.isArray(base.content) && Array.isArray(over.content)) {
    const byName = path.length === 1 && (path[0] === "machines" || path[0] === "pools");
    return byName ? { at: base.at, content: mergeByName(base.content, over.content, path) } : over;
  }
  if (!(base.content instanceof Map && over.content instanceof Map)) return over;
  if (isReference(base.content) && isReference(over.content)) return over;
  const content = new Map(base.content);
  for (const [key, child] of over.content) {
    const below = content.get(key);
    content.set(key, below ? mergeTrees(below, child, [...path, key]) : child);
  }
  return { at: base.at, content };
}

function mergeByName(base: readonly Tree[], over: readonly Tree[], path: Path): Tree[] {
  const merged = [...base];
  const unmatched = new Map(base.map((entry, index) => [nameOf(entry), { entry, index }]));
  unmatched.delete(undefined);
  for (const entry of over) {
    const earlier = unmatched.get(nameOf(entry));
    // Each matches once, so a name given twice in one file is still reported.
    unmatched.delete(nameOf(entry));
    if (earlier) merged[earlier.index] = mergeTrees(earlier.entry, entry, [...path, earlier.index]);
    else merged.push(entry);
  }
  return merged;
}

function nameOf(entry: Tree): string | undefined {
  const name = childOf(entry, "name")?.content;
  const text = name instanceof Literal ? name.text : name;
  return typeof text === "string" ? text.trim().toLowerCase() : undefined;
}

function isReference(mapping: ReadonlyMap<string, Tree>): boolean {
  return mapping.size === 1 && (mapping.has("env") || mapping.has("file"));
}
