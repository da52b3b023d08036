import { BootkeelError } from "../../base/errors.ts";
import { isJsonObject, type Json } from "../../base/json.ts";

// The part of Go's text/template that Matchbox data folders use: values, index, eq, ne, not, if, with and range.

type Node = string | { readonly action: string; readonly body?: readonly Node[]; readonly otherwise?: readonly Node[] };

interface Scope {
  readonly dot: Json;
  readonly variables: Readonly<Record<string, Json>>;
}

function refusal(message: string): BootkeelError {
  return new BootkeelError("matchbox.template", message, {
    fix: "Bootkeel reads values, index, eq, ne, not, if, with and range. Rewrite the rest, or keep Matchbox for it.",
  });
}

export function renderTemplate(template: string, data: Json): string {
  const trimmed = template.replace(/\s*\{\{-\s/g, "{{").replace(/\s-\}\}\s*/g, "}}");
  const { nodes, end } = parse(trimmed.split(/\{\{([\s\S]*?)\}\}/).entries());
  if (end) throw refusal(`{{${end}}} closes nothing`);
  return render(nodes, { dot: data, variables: { $: data } });
}

/** Text and actions alternate. It stops after an `end` or `else`, and says which. */
function parse(pieces: Iterator<[number, string]>): { nodes: Node[]; end?: string } {
  const nodes: Node[] = [];
  for (let next = pieces.next(); !next.done; next = pieces.next()) {
    const [index, piece] = next.value;
    const action = piece.trim();
    if (index % 2 === 0) nodes.push(piece);
    else if (/^(end$|else\b)/.test(action)) return { nodes, end: action };
    else if (/^(if|with|range)\s/.test(action)) nodes.push(parseBlock(action, pieces));
    else if (!action.startsWith("/*")) nodes.push({ action });
  }
  return { nodes };
}

function parseBlock(action: string, pieces: Iterator<[number, string]>): Node {
  const { nodes: body, end } = parse(pieces);
  if (end === "end") return { action, body };
  if (end?.startsWith("else if ")) return { action, body, otherwise: [parseBlock(end.slice("else ".length), pieces)] };
  const rest = parse(pieces);
  if (end !== "else" || rest.end !== "end") throw refusal(`{{${action}}} has no {{end}}`);
  return { action, body, otherwise: rest.nodes };
}

function render(nodes: readonly Node[], scope: Scope): string {
  return nodes.map((node) => (typeof node === "string" ? node : renderAction(node, scope))).join("");
}

function renderAction({ action, body, otherwise = [] }: Exclude<Node, string>, scope: Scope): string {
  if (!body) {
    const value = evaluate(action, scope);
    if (typeof value === "object") throw refusal(`{{${action}}} is no text, number or boolean`);
    return String(value);
  }
  const [, keyword, declared = "", expression = ""] = /^(\w+)\s+(?:([$\w\s,]+):=)?([\s\S]*)$/.exec(action) ?? [];
  const value = evaluate(expression, scope);
  if (!isTrue(value)) return render(otherwise, scope);
  const [valueName = "", keyName = ""] = declared.match(/\$\w+/g)?.reverse() ?? [];
  const inside = (dot: Json, key: Json, item: Json): string =>
    render(body, { dot, variables: { ...scope.variables, [keyName]: key, [valueName]: item } });
  if (keyword !== "range") return inside(keyword === "with" ? value : scope.dot, null, value);
  if (typeof value !== "object" || value === null) throw refusal(`{{${action}}} needs a list or a mapping`);
  const entries = Array.isArray(value)
    ? [...value.entries()]
    : Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
  return entries.map(([key, item]) => inside(item, key, item)).join("");
}

function isTrue(value: Json): boolean {
  return typeof value === "object" && value !== null ? Object.keys(value).length > 0 : Boolean(value);
}

function evaluate(expression: string, scope: Scope): Json {
  const [first = "", ...rest] = expression.match(/"(?:[^"\\]|\\.)*"|\S+/g) ?? [];
  const operand = (word: string): Json => {
    if (/^(".*"|\d+|true|false)$/.test(word)) return JSON.parse(word);
    const [, variable, fields] = /^(\$\w*)?((?:\.\w+)*|\.)$/.exec(word) ?? [];
    const start = variable ? scope.variables[variable] : scope.dot;
    if (!word || fields === undefined || start === undefined)
      throw refusal(`${word} in {{${expression}}} is not supported`);
    return fields
      .split(".")
      .filter(Boolean)
      .reduce((value: Json, key) => {
        const child = childOf(value, key);
        if (child === undefined) throw refusal(`{{${expression}}} needs ${key}, which the group does not give`);
        return child;
      }, start);
  };
  if (rest.length === 0) return operand(first);
  const [subject = null, ...others] = rest.map(operand);
  if (first === "index") return others.reduce((value: Json, key) => childOf(value, String(key)) ?? null, subject);
  if (first === "eq") return others.includes(subject);
  if (first === "ne") return !others.includes(subject);
  if (first === "not") return !isTrue(subject);
  throw refusal(`${first} in {{${expression}}} is not supported`);
}

function childOf(value: Json, key: string): Json | undefined {
  if (Array.isArray(value)) return value[Number(key)];
  return isJsonObject(value) && Object.hasOwn(value, key) ? value[key] : undefined;
}
