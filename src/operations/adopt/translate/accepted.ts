import type { Json, JsonObject } from "../../../base/json.ts";
import { type Path, type Problem, pathText } from "../../../config/problem.ts";
import { validate } from "../../../config/validate.ts";
import { type Finding, isSetting, refusal, type Setting, unresolved } from "./findings.ts";

/** The cluster file as an object. */
export function fileOf(settings: readonly Setting[]): JsonObject {
  type Branch = Record<string | number, unknown>;
  const root: Branch = {};
  for (const { path, value } of settings) {
    let parent = root;
    for (const [depth, key] of path.entries()) {
      const next = path[depth + 1];
      const made: Json = next === undefined ? value : typeof next === "number" ? [] : {};
      // Defined and not assigned, so that a machine's `__proto__` stays a key.
      if (next === undefined || !Object.hasOwn(parent, key) || parent[key] === null) {
        const copy = structuredClone(made);
        Object.defineProperty(parent, key, { value: copy, enumerable: true, writable: true, configurable: true });
      }
      parent = parent[key] as Branch;
    }
  }
  return JSON.parse(JSON.stringify(root)) as JsonObject;
}

function startsWith(path: Path, prefix: Path): boolean {
  return prefix.every((key, depth) => key === path[depth]);
}

/** The cluster file's own checks decide what it can express. A setting that they refuse is taken out, and listed. */
export function accepted(findings: readonly Finding[]): readonly Finding[] {
  const settings = findings.filter(isSetting);
  const problems = validate(fileOf(settings)).problems.filter(({ warning }) => !warning);
  const dropped = new Set<Finding>();
  const remarks = problems.map((problem) => {
    const blamed = settings.filter(({ path }) => startsWith(problem.path, path) || startsWith(path, problem.path));
    if (blamed.length === 0 || blamed.some(({ essential }) => essential)) {
      return refusal(undefined, `its cluster file would be refused: ${sentence(problem)}`, problem.fix);
    }
    for (const each of blamed) dropped.add(each);
    const left = blamed.map(({ path, value }) => `${pathText(path)}: ${JSON.stringify(value)}`).join(", ");
    return unresolved(`Left out ${left}, since ${sentence(problem, blamed[0]?.path)}.`);
  });
  const rest = [...findings.filter((each) => !dropped.has(each)), ...remarks];
  // Some checks run only once others pass, and taking one setting out can fault another.
  return dropped.size > 0 && remarks.every(({ kind }) => kind !== "refusal") ? accepted(rest) : rest;
}

function sentence({ path, message }: Problem, said: Path = []): string {
  return `${pathText(path) === pathText(said) ? "it" : pathText(path)} ${message}`;
}
