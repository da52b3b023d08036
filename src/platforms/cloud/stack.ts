import type { Json } from "../../base/json.ts";

const TEMPLATE = Symbol("template");

/** Text that OpenTofu evaluates. Every plain string is escaped, so users' text can never become one. */
export interface Expression {
  readonly [TEMPLATE]: string;
}

export type Value = string | number | boolean | null | Expression | readonly Value[] | Block;

export interface Block {
  readonly [key: string]: Value | undefined;
}

/** A resource or data source, for others to refer to. */
export interface Resource {
  readonly address: string;
  readonly id: Expression;
  get(attribute: string): Expression;
}

/** `code` is Bootkeel's own, never the user's. */
export function expression(code: string): Expression {
  return { [TEMPLATE]: `\${${code}}` };
}

/** Text with expressions in it. */
export function joined(...parts: readonly (string | Expression)[]): Expression {
  // A `$` that ends a text would escape the expression after it.
  const pieces = parts.map((part) => (isExpression(part) ? part[TEMPLATE] : literal(part).replace(/\$+$/, '$${"$&"}')));
  return { [TEMPLATE]: pieces.join("") };
}

/** JSON text, some of whose strings only OpenTofu knows. Those must need no escaping. */
export function jsonText(value: Value): Expression {
  const expressions: Expression[] = [];
  const text = JSON.stringify(value, (_, each: Value) => (isExpression(each) && expressions.push(each) ? "\0" : each));
  return joined(...text.split("\\u0000").flatMap((piece, index) => [piece, expressions[index] ?? ""]));
}

function isExpression(value: Value | undefined): value is Expression {
  return typeof value === "object" && value !== null && TEMPLATE in value;
}

function literal(text: string): string {
  // `$${` is the escape, but only after no other `$` or `%`.
  return text.replace(/[$%]+\{/g, (run) => (run.length === 2 ? run.charAt(0) + run : `\${"${run.slice(0, -1)}"}{`));
}

/** OpenTofu's JSON syntax, in which both strings and keys are templates. */
export function toJsonSyntax(value: Value): Json {
  if (typeof value === "string") return literal(value);
  if (typeof value !== "object" || value === null) return value;
  if (isExpression(value)) return value[TEMPLATE];
  if (Array.isArray(value)) return value.map(toJsonSyntax);
  const entries = Object.entries(value).filter(([, each]) => each !== undefined);
  return Object.fromEntries(entries.map(([key, each]) => [literal(key), toJsonSyntax(each as Value)]));
}

/** Collects the blocks of one configuration. */
export class Stack {
  readonly document: Record<string, Record<string, Record<string, Json>>> = {};

  resource(type: string, name: string, body: Block): Resource {
    if (this.document.resource?.[type]?.[labelOf(name)]) throw new Error(`${type}.${name} is declared twice`);
    return this.#add("resource", type, labelOf(name), body);
  }

  /** Asking again for the same one gives the same one. */
  data(type: string, name: string, body: Block): Resource {
    return this.#add("data", type, labelOf(name), body);
  }

  #add(kind: "resource" | "data", type: string, label: string, body: Block): Resource {
    const ofKind = this.document[kind] ?? {};
    this.document[kind] = { ...ofKind, [type]: Object.assign(ofKind[type] ?? {}, { [label]: toJsonSyntax(body) }) };
    const address = `${kind === "data" ? "data." : ""}${type}.${label}`;
    const get = (attribute: string): Expression => expression(`${address}.${attribute}`);
    return { address, id: get("id"), get };
  }
}

/** Machines' names may hold dots and cannot hold underscores. */
export function labelOf(name: string): string {
  return name.replace(/[^\w-]/g, "_");
}
