import { Document, isScalar, Scalar, visit } from "yaml";
import { escapedForYaml } from "./json.ts";

const PLAIN = /^(?:[A-Za-z/]|--[a-z])(?:[\w./=,:@+-]*[\w./=])?$/;
/** Words that YAML 1.1, which Kubernetes reads, takes for booleans or null. */
const KEYWORD = /^(?:y|n|yes|no|on|off|true|false|null)$/i;
const TEXT_BLOCK = /^[!-~][ -~]*\n(?:(?:[ -~]*[!-~])?\n)*$/;

/** One YAML document that YAML 1.1 and 1.2 readers agree on: a string is quoted unless it is plainly a word. */
export function toYaml(value: unknown): string {
  const document = new Document(value, { aliasDuplicateObjects: false, compat: "yaml-1.1" });
  visit(document, (key, node) => {
    if (isScalar(node) && typeof node.value === "string") node.type = styleOf(node.value, key === "key");
  });
  return escapedForYaml(document.toString({ lineWidth: 0, doubleQuotedAsJSON: true }));
}

function styleOf(text: string, isKey: boolean): Scalar.Type {
  if (PLAIN.test(text) && !KEYWORD.test(text)) return Scalar.PLAIN;
  return !isKey && TEXT_BLOCK.test(text) && !text.endsWith("\n\n") ? Scalar.BLOCK_LITERAL : Scalar.QUOTE_DOUBLE;
}
