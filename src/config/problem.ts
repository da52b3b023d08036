import { distance } from "fastest-levenshtein";
import { BadInput, type BootkeelError } from "../base/errors.ts";

export type Path = readonly (string | number)[];

/** Something wrong at one place in the cluster file. The message reads on from the path: `is missing`. */
export interface Problem {
  readonly code: string;
  readonly path: Path;
  readonly message: string;
  readonly fix: string;
  /** Worth saying, but the file is accepted. */
  readonly warning?: boolean;
  /** It is about what would be made, and so keeps nobody from destroying the cluster. */
  readonly sparesDestroy?: boolean;
}

export function inputError(code: string, where: string, message: string, fix: string): BootkeelError {
  return new BadInput(code, message, { where, fix });
}

/** `machines[1].labels.rack` */
export function pathText(path: Path): string {
  return path
    .map((step, index) => {
      if (typeof step === "number") return `[${step}]`;
      return /^[\w-]{1,80}$/.test(step) ? `${index === 0 ? "" : "."}${step}` : `[${shown(step)}]`;
    })
    .join("");
}

/** The user's text for a message: quoted, short, and with what cannot be seen spelt out. */
export function shown(text: string): string {
  return JSON.stringify(text.length > 80 ? `${text.slice(0, 77)}...` : text).replace(
    /(?! )[\p{C}\p{Z}]/gu,
    (character) => `\\u${(character.codePointAt(0) ?? 0).toString(16).padStart(4, "0")}`,
  );
}

/** `a, b or c` */
export function alternatives(words: readonly string[]): string {
  return words.length < 2 ? words.join("") : `${words.slice(0, -1).join(", ")} or ${words.at(-1)}`;
}

/** The candidate that `word` is most likely a slip for. */
export function nearest(word: string, candidates: readonly string[]): string | undefined {
  const typed = bare(word.slice(0, 80));
  const [best] = candidates
    .map((candidate) => ({ candidate, slips: distance(typed, bare(candidate)) }))
    .sort((a, b) => a.slips - b.slips);
  const allowed = typed.length < 4 ? 1 : Math.max(2, Math.floor(typed.length / 3));
  return best && best.slips <= allowed ? best.candidate : undefined;
}

/** Without letter case, spaces or punctuation. */
export function bare(word: string): string {
  return word.toLowerCase().replace(/[^a-z0-9]/g, "");
}
