import { BadInput, type BootkeelError } from "../base/errors.ts";
import type { Json } from "../base/json.ts";
import { allFields, childrenOf, jsonSchema, type NamedField, typeText } from "./fields.ts";
import { bare, nearest, shown } from "./problem.ts";

export interface Explanation {
  readonly name: string;
  readonly type: string;
  readonly required: boolean;
  readonly default?: Json;
  readonly description: string;
  readonly keys: readonly Omit<Explanation, "keys">[];
}

/** Takes a key as errors write it (`machines[2].ssh`, `groups.gpu.labels`), or without the index and name. */
export function explainKey(path: string): Explanation {
  let current: NamedField = { name: "", key: "", field: jsonSchema(), required: true };
  let mayBeName = false;
  for (const step of path.split(/\[\d*\]|\./).filter((part) => part !== "")) {
    const children = childrenOf(current.name, current.field);
    const child = children.find(({ key }) => bare(key) === bare(step));
    if (!child && !mayBeName) throw unknown(step, current, children);
    current = child ?? current;
    mayBeName = child !== undefined && typeof child.field.additionalProperties === "object";
  }
  return { ...describe(current), keys: childrenOf(current.name, current.field).map(describe) };
}

export function describe({ name, field, required }: NamedField): Omit<Explanation, "keys"> {
  const isEmpty = ["{}", "[]", '""'].includes(JSON.stringify(field.default));
  const description = field.description ?? "";
  return { name, type: typeText(field), required, default: isEmpty ? undefined : field.default, description };
}

function unknown(step: string, parent: NamedField, children: readonly NamedField[]): BootkeelError {
  const keys = children.map(({ key }) => key);
  const slip = children.find(({ key }) => key === nearest(step, keys));
  const guess = slip ?? allFields().find(({ key }) => bare(key) === bare(step));
  const listed = keys.length > 0 ? `Its keys are ${keys.join(", ")}.` : "It has no keys of its own.";
  return new BadInput("usage.unknown-key", `${parent.name || "the cluster file"} has no key ${shown(step)}`, {
    fix: guess ? `Did you mean ${guess.name}?` : listed,
  });
}
