import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { posix } from "node:path";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";
import ts from "typescript";

/** Its type is inferred by zod, which the library's users do not have, so it is written out from the JSON Schema. */
const SCHEMA = "config/schema/file.ts";

/** The type declarations of src/index.ts and of the files that they mention, by path under src/. */
export function declarations() {
  const found = new Map([["index.ts", ""]]);
  for (const path of found.keys()) {
    const source = path === SCHEMA ? schemaSource() : readFileSync(new URL(`../src/${path}`, import.meta.url), "utf8");
    const options = { fileName: path, reportDiagnostics: true };
    const { outputText, diagnostics } = ts.transpileDeclaration(source, options);
    for (const { messageText } of diagnostics) {
      throw new Error(`src/${path}: ${ts.flattenDiagnosticMessageText(messageText, "\n")}`);
    }
    found.set(path, outputText);
    for (const { fileName } of ts.preProcessFile(outputText).importedFiles) {
      if (!fileName.startsWith(".")) throw new Error(`src/${path}: the library's users do not have ${fileName}`);
      const imported = posix.join(posix.dirname(path), fileName);
      if (!found.has(imported)) found.set(imported, "");
    }
  }
  return found;
}

function schemaSource() {
  const contents = 'import { jsonSchema } from "./fields.ts"; console.log(JSON.stringify(jsonSchema()));';
  const resolveDir = fileURLToPath(new URL("../src/config", import.meta.url));
  const { outputFiles } = buildSync({ stdin: { contents, resolveDir }, bundle: true, platform: "node", write: false });
  const schema = execFileSync(process.execPath, ["--input-type=commonjs"], { input: outputFiles[0].text });
  return `import type { Json } from "../../base/json.ts";
import type { SecretSource } from "../scalars.ts";
export interface WrittenCluster ${typeOf(JSON.parse(schema))}`;
}

/** Of the types that a field may be written as, the first is the one that it is read as. */
function typeOf(field) {
  if (field.properties?.env && field.properties.file) return "SecretSource";
  if (field.anyOf) return field.anyOf.map(typeOf).join(" | ");
  if (field.enum || "const" in field)
    return (field.enum ?? [field.const]).map((one) => JSON.stringify(one)).join(" | ");
  if (field.items) return `ReadonlyArray<${typeOf(field.items)}>`;
  if (field.additionalProperties) return `{ readonly [name: string]: ${typeOf(field.additionalProperties)} }`;
  if (!field.properties) return [field.type ?? "Json | undefined"].flat()[0].replace("integer", "number");
  const keys = Object.entries(field.properties).map(([key, child]) => {
    const comment = `/** ${child.description.replaceAll("*/", "*\\/")} */`;
    return `${comment}\nreadonly ${key}${field.required?.includes(key) ? "" : "?"}: ${typeOf(child)};`;
  });
  return `{\n${keys.join("\n")}\n}`;
}
