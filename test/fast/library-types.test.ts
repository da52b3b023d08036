import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import ts from "typescript";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { declarations } from "../../scripts/declarations.mjs";
import { type Field, jsonSchema } from "../../src/config/fields.ts";
import { defineCluster } from "../../src/index.ts";
import { errorsFrom } from "../harness/cluster-file.ts";
import { clusterFilesOf, filesIn, pages } from "../harness/manual.ts";
import { repositoryFile, scratchDirectory } from "../harness/scratch.ts";

const LEAST = { name: "test", platform: "sandbox" };
const folder = scratchDirectory("types");
for (const [path, text] of declarations()) {
  mkdirSync(dirname(join(folder, path)), { recursive: true });
  writeFileSync(join(folder, path.replace(/\.ts$/, ".d.ts")), text);
}

/** Those that a user's strict compiler refuses as `defineCluster` calls, each with its reason. */
function refused(files: readonly unknown[]): string[] {
  const calls = files.map((file) => `defineCluster(${JSON.stringify(file)});`);
  const path = join(folder, "use.ts");
  writeFileSync(path, [...calls, 'import { defineCluster } from "./index.js";'].join("\n"));
  const program = ts.createProgram([path], { strict: true, noEmit: true, types: [], lib: ["lib.es2022.d.ts"] });
  const source = program.getSourceFile(path) ?? expect.unreachable();
  return program.getSemanticDiagnostics(source).map(({ start = 0, messageText }) => {
    const call = calls[source.getLineAndCharacterOfPosition(start).line];
    return `${call} ${ts.flattenDiagnosticMessageText(messageText, " ")}`;
  });
}

/** A value for each form of the field, and for each form of each key below it. */
function samples(field: Field): unknown[] {
  if (field.anyOf) return field.anyOf.flatMap(samples);
  if (field.enum) return [...field.enum];
  if ("const" in field) return [field.const];
  const types = [field.type ?? []].flat();
  return types.flatMap((type): unknown[] => {
    if (type === "object") return mappingSamples(field);
    if (type === "array") return samples(field.items ?? {}).map((item) => [item]);
    if (type === "string")
      return field.items ? samples(field.items).filter((item) => typeof item === "string") : ["text"];
    // Text that YAML lets go unquoted takes quotes in a program, where 1.30 is 1.3 and 0644 is no number.
    if (types.includes("string")) return [];
    return [type === "boolean" ? true : 1];
  });
}

function mappingSamples({ properties = {}, required = [], additionalProperties }: Field): unknown[] {
  // One name serves for a label, a group, a flag and a CA.
  if (typeof additionalProperties === "object") return [{}, ...samples(additionalProperties).map((etcd) => ({ etcd }))];
  const needed = properties.count ? [...required, "count"] : required;
  const least = Object.fromEntries(needed.map((key) => [key, samples(properties[key] ?? {})[0]]));
  const typeFor = (key: string): object => (properties.type?.enum?.includes(key) ? { type: key } : {});
  return Object.entries(properties).flatMap(([key, child]) =>
    samples(child).map((value) => ({ ...least, ...typeFor(key), [key]: value })),
  );
}

test("each of the manual's cluster files compiles, and is taken, as a defineCluster call", async () => {
  const examples = filesIn("examples/", /\.yaml$/).map((file) => readFileSync(repositoryFile(file), "utf8"));
  const files = [...pages.flatMap(clusterFilesOf), ...examples].map((text) => parse(text, { merge: true }));
  expect(files.length).toBeGreaterThan(40);
  expect(refused(files)).toEqual([]);
  for (const file of files) expect(await errorsFrom(() => defineCluster(file)), JSON.stringify(file)).toEqual([]);
});

test("the types take every key of the file, in each of its forms", () => {
  const files = samples(jsonSchema());
  expect(files).toContainEqual(expect.objectContaining({ addons: { storage: true } }));
  expect(refused(files)).toEqual([]);
});

test("the editor's schema, like the types, asks for no count in a pool that has limits", () => {
  expect(jsonSchema().properties?.pools?.items?.required).toEqual(["name", "role"]);
  expect(refused([{ ...LEAST, pools: [{ name: "spot", role: "worker", min: 1, max: 2 }] }])).toEqual([]);
});

test("the types refuse a misspelt key and a value of the wrong kind", () => {
  const mistakes = [
    { addons: { storge: true } },
    { addons: { custom: true } },
    { kubernetes: { version: 1.3 } },
    { platform: "cloud" },
    { backup: { keep: "many" } },
    { machines: [{ name: "c1" }] },
  ];
  expect(refused(mistakes.map((mistake) => ({ ...LEAST, ...mistake })))).toHaveLength(mistakes.length);
});
