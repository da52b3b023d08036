import type * as z from "zod";
import { allFields, fieldAt, keysOf } from "./fields.ts";
import { LIMITS } from "./limits.ts";
import { bare, nearest, type Path, type Problem, shown } from "./problem.ts";
import { isMapping, isNothing } from "./schema/collections.ts";
import { Literal } from "./source/tree.ts";

type Issue = z.core.$ZodIssue;

/** In one mapping. None has this many known ones. */
const MOST_UNKNOWN_KEYS = 50;

/** What other installers call some of our keys. */
const OTHER_NAMES = new Map(
  Object.entries({
    nodes: "machines",
    hosts: "machines",
    ip: "address",
    hostname: "name",
    clustername: "name",
    replicas: "count",
    podsubnet: "podCIDR",
    servicesubnet: "serviceCIDR",
    dnsdomain: "clusterDomain",
    certsans: "sans",
    extraargs: "flags",
    keypath: "identityFile",
    bastion: "jump",
    kubernetesversion: "version",
    networking: "network",
  }),
);

const EXPECTED: Readonly<Record<string, string>> = {
  string: "text",
  object: "a mapping of keys to values",
  record: "a mapping of keys to values",
  array: "a list",
  boolean: "true or false",
  number: "a whole number",
  int: "a whole number",
};

/** zod's findings in the user's words. */
export function problemsOf(issues: readonly Issue[], input: unknown, base: Path = []): Problem[] {
  return issues.slice(0, LIMITS.errorsReported).flatMap((issue): Problem[] => {
    const path = [...base, ...issue.path.map((step) => (typeof step === "number" ? step : String(step)))];
    if (issue.code === "unrecognized_keys") {
      return issue.keys.slice(0, MOST_UNKNOWN_KEYS).map((key) => unknownKey(path, key));
    }
    if (issue.code === "invalid_key") return problemsOf(issue.issues, input, path).map(aboutKey);
    if (issue.code === "invalid_union") {
      const fitting = issue.errors.find((errors) => !errors.some((e) => e.code === "invalid_type" && !e.path.length));
      return problemsOf(fitting ?? issue.errors[0] ?? [], input, path);
    }
    if (issue.code === "invalid_type") return wrongType(path, issue.expected, input);
    if (issue.code === "custom") {
      const { code = "config.bad-value", fix = explainHint(path) } = issue.params ?? {};
      // A lone value that was read as a list of one.
      const isLone = typeof path.at(-1) === "number" && typeof valueAt(input, path.slice(0, -1)) === "string";
      return [{ code, path: isLone ? path.slice(0, -1) : path, message: issue.message, fix }];
    }
    const { minimum, maximum } = fieldAt(path) ?? {};
    return [{ code: "config.bad-value", path, message: "is out of range", fix: `Use ${minimum} to ${maximum}.` }];
  });
}

function aboutKey(problem: Problem): Problem {
  return { ...problem, message: problem.message.replace(/^".*" is not/, "is not") };
}

function valueAt(input: unknown, path: Path): unknown {
  return path.reduce((value, step) => {
    if (typeof step === "number") return Array.isArray(value) ? value[step] : value;
    return isMapping(value) ? value[step] : undefined;
  }, input);
}

function explainHint(path: Path): string {
  const steps = path.filter((step, index) => keysOf(fieldAt(path.slice(0, index)) ?? {}).has(String(step)));
  return `For what it takes, run: bootkeel explain ${steps.join(".")}`.trimEnd();
}

function wrongType(path: Path, expected: string, input: unknown): Problem[] {
  const value = valueAt(input, path);
  if (isNothing(value)) {
    // A misspelling of this key is already reported, with this key as the fix.
    const siblings = valueAt(input, path.slice(0, -1));
    const others = Object.keys(isMapping(siblings) ? siblings : {}).filter((key) => key !== path.at(-1));
    const known = [...keysOf(fieldAt(path.slice(0, -1)) ?? {}).keys()];
    if (others.some((key) => !known.includes(key) && meantKey(key, known) === path.at(-1))) return [];
    const values = fieldAt(path)?.enum;
    const fix = values ? `Add ${path.at(-1)}: ${values.join(" | ")}` : explainHint(path);
    return [{ code: "config.missing", path, message: "is missing", fix }];
  }
  const message = `must be ${EXPECTED[expected] ?? expected}, not ${kindOf(value, expected)}`;
  let fix = explainHint(path);
  if (expected === "array" && isMapping(value)) fix = "Start each item with a hyphen and a space.";
  if (expected === "string" && typeof value === "number") fix = 'Give it as a string: as a number, "1.30" is 1.3.';
  if (/object|record/.test(expected) && typeof value === "string") fix = `Write key: value, with the space. ${fix}`;
  return [{ code: "config.wrong-type", path, message, fix }];
}

function kindOf(value: unknown, expected: string): string {
  if (Array.isArray(value)) return "a list";
  if (isMapping(value)) return "a mapping";
  if (typeof value === "number") return "a number";
  // Text that stands where a whole section belongs could be anything, a secret included.
  if (/object|record|array/.test(expected)) return "a single value";
  return shown(value instanceof Literal ? value.text : String(value));
}

function meantKey(key: string, known: readonly string[]): string | undefined {
  return nearest(key, known) ?? known.find((name) => name === OTHER_NAMES.get(bare(key)));
}

function unknownKey(parent: Path, key: string): Problem {
  const known = [...keysOf(fieldAt(parent) ?? {}).keys()];
  const problem = { code: "config.unknown-key", path: [...parent, key], message: "is not a known key" };
  if (/[\u00a0\u2000-\u200d\u3000\ufeff]/.test(key)) {
    return { ...problem, fix: "It holds a no-break or invisible space, as pasted text often does. Type it again." };
  }
  if (/[:= ]/.test(key)) return { ...problem, fix: "Write key: value, with a colon and a space." };
  const guess = meantKey(key, known);
  if (guess) return { ...problem, fix: `Did you mean ${guess}?` };
  const wanted = bare(OTHER_NAMES.get(bare(key)) ?? key);
  const homes = allFields().filter((field) => bare(field.key) === wanted);
  const elsewhere = homes.slice(0, 3).map((field) => field.name);
  const hint = homes.length > 0 ? `Check its indentation: there is ${elsewhere.join(", ")}. ` : "";
  return { ...problem, fix: `${hint}The keys here are ${known.join(", ")}.` };
}
