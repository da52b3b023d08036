import { Composer, type CST, type Document, isScalar, Lexer, LineCounter, Parser, type YAMLError } from "yaml";
import type { BootkeelError } from "../../base/errors.ts";
import { LIMITS } from "../limits.ts";
import { inputError } from "../problem.ts";

export interface Syntax {
  /** Those that hold anything: a stray `---` makes no document. */
  readonly documents: readonly Document.Parsed[];
  at(offset: number): string;
}

const HINTS: Readonly<Record<string, readonly [message: string, fix: string]>> = {
  TAB_AS_INDENT: ["this line is indented with a tab", "YAML allows only spaces there. Replace the tab with spaces."],
  BAD_INDENT: ["this line's indentation does not match its neighbours'", "Line it up, or close the open bracket."],
  BAD_DQ_ESCAPE: [
    "in double quotes a backslash starts an escape, and this is not a valid one",
    "Put a Windows path or a pattern in single quotes.",
  ],
  BLOCK_AS_IMPLICIT_KEY: [
    "a second key follows this value",
    'Check the indentation here and on the next line, and put quotes around a value that holds ": ".',
  ],
  MULTILINE_IMPLICIT_KEY: [
    "this line is not of the form key: value",
    "Put a colon and a space after the key, or a # before a comment.",
  ],
};

/** What finds its way into a file by pasting or merging, and that the YAML parser cannot name. */
const STRAY_TEXT: readonly (readonly [RegExp, message: string, fix: string])[] = [
  [/^<{7} /m, "a merge conflict is left in the file", "Resolve it."],
  [/^```/m, "a Markdown code fence was pasted with the file", "Remove the lines that start with ```."],
  [/^ *[–—•] /m, "this list item starts with a dash or bullet that is not a hyphen", "Type a plain - in its place."],
  [/^ *\/[/*]/m, "this is not how YAML or JSON writes a comment", "Start it with #, or remove it."],
  [/^[\w "-]*:?\u00a0/m, "this line holds a no-break space, which YAML takes for a letter", "Type a plain space."],
];

/** Throws at the first syntax error: those after it are mostly its echoes. */
export function parseSyntax(file: string, text: string): Syntax {
  const lines = new LineCounter();
  const at = (offset: number): string => {
    const { line, col } = lines.linePos(offset);
    return `${file}:${line}:${col}`;
  };
  // Duplicate keys are found later, in linear time and with both places.
  const documents = [...new Composer({ uniqueKeys: false, schema: "core" }).compose(tokens(text, lines, at))];
  const [first] = documents.flatMap((document) => document.errors).sort((a, b) => a.pos[0] - b.pos[0]);
  if (first) throw syntaxError(first, text, at);
  return {
    documents: documents.filter(({ contents }) => contents && !(isScalar(contents) && contents.value === null)),
    at,
  };
}

function* tokens(text: string, lines: LineCounter, at: Syntax["at"]): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  for (const lexeme of new Lexer().lex(text)) {
    yield* parser.next(lexeme);
    if (parser.stack.length > LIMITS.nesting + 2) throw tooDeep(at(parser.offset));
    const open = parser.stack.at(-1);
    if (open && "items" in open && open.items.length > LIMITS.entries + 1) throw tooLong(at(open.offset));
  }
  yield* parser.end();
}

function tooLong(where: string): BootkeelError {
  const message = `this has over ${LIMITS.entries} entries, the limit for a list or mapping`;
  return inputError("config.limit", where, message, `A cluster has at most ${LIMITS.machines} machines.`);
}

export function tooDeep(where: string): BootkeelError {
  const message = `nesting is deeper than ${LIMITS.nesting} levels, the limit for a cluster file`;
  return inputError("config.limit", where, message, "Look for brackets that are never closed.");
}

function syntaxError(error: YAMLError, text: string, at: Syntax["at"]): BootkeelError {
  for (const [pattern, message, fix] of STRAY_TEXT) {
    const found = pattern.exec(text);
    if (found && found.index <= error.pos[1]) return inputError("config.syntax", at(found.index), message, fix);
  }
  const tab = /^ *\t[ \t]*[^\s#]/m.exec(text);
  const byTab = tab !== null && error.pos[1] >= tab.index && error.pos[0] <= tab.index + tab[0].length;
  const [message, fix] = HINTS[byTab ? "TAB_AS_INDENT" : error.code] ?? [
    // The library quotes the file after a colon, and the file may hold a secret.
    `this is not valid YAML: ${error.message.split(/: |\n/)[0]?.slice(0, 120)}`,
    "Check the indentation, quotes and brackets here and just above.",
  ];
  return inputError("config.syntax", at(byTab ? tab.index : error.pos[0]), message, fix);
}
