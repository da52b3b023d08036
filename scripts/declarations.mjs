import { readFileSync } from "node:fs";
import { posix } from "node:path";
import ts from "typescript";

/** The type declarations of src/index.ts and of the files that they mention, by path under src/. */
export function declarations() {
  const found = new Map([["index.ts", ""]]);
  for (const path of found.keys()) {
    const source = readFileSync(new URL(`../src/${path}`, import.meta.url), "utf8");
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
