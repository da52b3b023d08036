import {
  type Document,
  isCollection,
  isMap,
  isScalar,
  isSeq,
  type Pair,
  parseDocument,
  type Scalar,
  visit,
} from "yaml";
import { escapedForYaml } from "../../../base/json.ts";
import { toYaml } from "../../../base/yaml.ts";
import { SCHEMA_FILE } from "../../../config/starter.ts";
import { fileOf } from "./accepted.ts";
import type { Setting } from "./findings.ts";

const ORDER = `apiVersion kind name unresolved deletionProtection kubernetes platform controlPlane etcd network security
  components machineDefaults groups machines`.split(/\s+/);

const HEADER = `# yaml-language-server: $schema=./${SCHEMA_FILE}
# Written by \`bootkeel adopt\` from what runs. For help on any key: bootkeel explain KEY
`;

const COMMENT_WIDTH = 100;
const FLOW_WIDTH = 100;

export function fileText(settings: readonly Setting[]): string {
  const sorted = settings.toSorted((a, b) => ORDER.indexOf(String(a.path[0])) - ORDER.indexOf(String(b.path[0])));
  const document: Document = parseDocument(toYaml(fileOf(sorted)));
  for (const { path, comment, tighten } of sorted) {
    const parent = path.length > 1 ? document.getIn(path.slice(0, -1)) : document.contents;
    const key = isMap(parent) ? parent.items.map(keyOf).find((each) => each?.value === path.at(-1)) : undefined;
    if (key && comment) key.commentBefore = folded(tighten ? `Loosened: ${comment} ${tighten}` : comment);
  }
  visit(document, {
    Seq(_, list) {
      // Short lists of words, and machines that have no more than words, take a line each.
      for (const each of [list, ...list.items.filter(isMap)]) each.flow = isShort(each);
    },
  });
  for (const pair of isMap(document.contents) ? document.contents.items : []) {
    const key = keyOf(pair);
    if (key) key.spaceBefore = isCollection(pair.value) || key.commentBefore !== undefined;
  }
  return HEADER + escapedForYaml(document.toString({ lineWidth: 0, doubleQuotedAsJSON: true }));
}

function keyOf({ key }: Pair): Scalar | undefined {
  return isScalar(key) ? key : undefined;
}

function isShort(node: unknown): boolean {
  const values = isSeq(node) ? node.items : isMap(node) ? node.items.map(({ value }) => value) : [];
  const areWords = values.every((value) => isScalar(value) && !/\s/.test(String(value.value)));
  return areWords && JSON.stringify(node).length <= FLOW_WIDTH;
}

function folded(comment: string): string {
  const line = new RegExp(`\\S.{0,${COMMENT_WIDTH}}(?=\\s|$)|\\S+`, "g");
  return (comment.replace(/[\p{Cc}\u2028\u2029]/gu, " ").match(line) ?? []).map((each) => ` ${each}`).join("\n");
}
