import { stripVTControlCharacters } from "node:util";

const CODES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, cyan: 36 } as const;

export type Paint = (style: keyof typeof CODES, text: string) => string;

export const plain: Paint = (_style, text) => text;

export function isTerminal(stream: { readonly isTTY?: boolean }): boolean {
  return stream.isTTY === true && process.env.TERM !== "dumb";
}

export function paintFor(stream: { readonly isTTY?: boolean }): Paint {
  if (!isTerminal(stream) || process.env.NO_COLOR) return plain;
  return (style, text) => `\u001b[${CODES[style]}m${text}\u001b[0m`;
}

/** Text from a machine or a file, with nothing left in it that a terminal would obey. */
export function harmless(text: string): string {
  return stripVTControlCharacters(text).replace(/(?![\n\t])\p{Cc}/gu, "");
}

export function indent(text: string, spaces = 2): string {
  return text.replace(/^(?=.)/gm, " ".repeat(spaces));
}

/** Columns two spaces apart. Cells may be painted. */
export function table(rows: readonly (readonly string[])[]): string {
  const widthOf = (cell = ""): number => stripVTControlCharacters(cell).length;
  const widths = (rows[0] ?? []).map((_, column) => Math.max(...rows.map((row) => widthOf(row[column]))));
  const padded = (cell: string, column: number): string => cell + " ".repeat((widths[column] ?? 0) - widthOf(cell));
  return rows.map((row) => row.map(padded).join("  ").trimEnd()).join("\n");
}

/** A table of text from machines under bold titles, or nothing if it has no rows. */
export function titled(titles: readonly string[], rows: readonly (readonly string[])[], paint: Paint): string {
  if (rows.length === 0) return "";
  return table([titles.map((title) => paint("bold", title)), ...rows.map((row) => row.map(harmless))]);
}

export function elapsedText(ms: number): string {
  const seconds = Math.round(ms / 1000);
  return seconds < 60 ? `${(ms / 1000).toFixed(1)} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** Each name once, and no more than `most` of them unless only one would be left over. */
export function listed(names: readonly string[], most = 5): string {
  const all = [...new Set(names)];
  return all.length > most + 1 ? `${all.slice(0, most).join(", ")} and ${all.length - most} more` : all.join(", ");
}

/** A command in backticks, an option with its value, and figures in brackets each stay on one line. */
const WORD = /[^ `]*`[^`]*`[^ ]*|[^ (]*\(\d[^()]{0,24}\)[^ ]*|--[\w-]+ [^ `-][^ ]*|[^ ]+|(?<= |^)(?= |$)/g;

/** Breaks at spaces, and indents what follows each first line. The text may be painted. */
export function wrapped(text: string, columns: number, hang = 2): string {
  const fits = (line: string): boolean => stripVTControlCharacters(line).length <= columns;
  const broken = (whole: string): string[] => {
    const [margin = ""] = /^ */.exec(whole) ?? [];
    const lines: string[] = [];
    for (const word of whole.trimStart().match(WORD) ?? []) {
      const longer = `${lines.at(-1)} ${word}`;
      if (lines.length > 0 && fits(longer)) lines[lines.length - 1] = longer;
      else lines.push(margin + " ".repeat(lines.length > 0 ? hang : 0) + word);
    }
    return lines;
  };
  return text
    .split("\n")
    .flatMap((line) => (fits(line) ? line : broken(line)))
    .join("\n");
}

export function columnsOf(stream: { readonly isTTY?: boolean; readonly columns?: number }): number | undefined {
  return isTerminal(stream) ? stream.columns || 80 : undefined;
}

export function clipped(text: string, width: number): string {
  return text.length > width ? `${text.slice(0, width - 1)}…` : text;
}
