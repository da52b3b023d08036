import { Document, isScalar, Scalar, visit } from "yaml";

const PLAIN = /^(?:[A-Za-z/]|--[a-z])(?:[\w./=,:@+-]*[\w./=])?$/;
/** Words that YAML 1.1, which Kubernetes reads, takes for booleans or null. */
const KEYWORD = /^(?:y|n|yes|no|on|off|true|false|null)$/i;
const TEXT_BLOCK = /^[!-~][ -~]*\n(?:(?:[ -~]*[!-~])?\n)*$/;
/** Characters that the library writes raw, and that Kubernetes' reader refuses or takes for line breaks. */
const UNREADABLE = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;

/** One YAML document that YAML 1.1 and 1.2 readers agree on: a string is quoted unless it is plainly a word. */
export function toYaml(value: unknown): string {
  const document = new Document(value, { aliasDuplicateObjects: false, compat: "yaml-1.1" });
  visit(document, (key, node) => {
    if (isScalar(node) && typeof node.value === "string") node.type = styleOf(node.value, key === "key");
  });
  return document
    .toString({ lineWidth: 0, doubleQuotedAsJSON: true })
    .replace(UNREADABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function styleOf(text: string, isKey: boolean): Scalar.Type {
  if (PLAIN.test(text) && !KEYWORD.test(text)) return Scalar.PLAIN;
  return !isKey && TEXT_BLOCK.test(text) && !text.endsWith("\n\n") ? Scalar.BLOCK_LITERAL : Scalar.QUOTE_DOUBLE;
}
