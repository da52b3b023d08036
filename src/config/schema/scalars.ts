import * as z from "zod";
import { alternatives, bare, nearest, shown } from "../problem.ts";
import { Literal } from "../source/tree.ts";

/** Reports a problem from inside a schema. `message` reads on from the key's path. */
export function refuse(context: z.RefinementCtx, message: string, fix: string, code = "config.bad-value"): never {
  context.addIssue({ code: "custom", message, params: { code, fix } });
  return z.NEVER;
}

/** The same for one key of a mapping. */
export function refuseKey(context: z.RefinementCtx, key: string, message: string, fix: string, code: string): void {
  context.addIssue({ code: "custom", path: [key], message, params: { code, fix } });
}

/** A fraction from a program is left to be refused: 1.30 has already lost its zero. */
function asText(input: unknown): unknown {
  if (input instanceof Literal) return input.text;
  return typeof input === "boolean" || Number.isSafeInteger(input) ? String(input) : input;
}

/** Any text. What YAML would take for a number or a boolean is read as it was written. */
export const text = z.preprocess(asText, z.string());

/** For editors: the value may be written without quotes. */
export const UNQUOTED = { type: ["string", "number", "boolean"] };

export const line = text.transform((value, context) =>
  /[\p{Cc}\u2028\u2029]/u.test(value)
    ? refuse(context, "holds a line break or another control character", "Write it on one line.")
    : value,
);

type Reader = (text: string) => string | undefined;

/** Text of a known form: a pattern, or a reader that gives its one spelling. Other text is refused as not `what`. */
export function form(what: string, fix: string, known: RegExp | Reader): z.ZodType<string> {
  const read = known instanceof RegExp ? matching(known) : known;
  return text.transform(
    (value, context) => read(value.trim()) ?? refuse(context, `${shown(value)} is not ${what}`, fix),
  );
}

export function matching(pattern: RegExp): Reader {
  return (value) => (pattern.test(value) ? value : undefined);
}

export function wholeNumber(min: number, max: number): z.ZodType<number> {
  return z.preprocess((input) => {
    const written = asText(input);
    return typeof written === "string" && /^\s*[+-]?\d+(\.0+)?\s*$/.test(written) ? Number(written) : written;
  }, z.int().min(min).max(max));
}

export function asBoolean(input: unknown): unknown {
  const written = asText(input);
  if (typeof written !== "string") return written;
  if (/^\s*(true|yes|on)\s*$/i.test(written)) return true;
  return /^\s*(false|no|off)\s*$/i.test(written) ? false : written;
}

export const yesOrNo = z.preprocess(asBoolean, z.boolean());

/** One of a few words, in any letter case. `synonyms` is by the other word, in lower case without punctuation. */
export function choice<const T extends string>(values: readonly T[], synonyms: Record<string, T> = {}): z.ZodType<T> {
  const known = new Map([...Object.entries(synonyms), ...values.map((value) => [bare(value), value] as const)]);
  const allowed = `Use ${alternatives(values)}.`;
  return text
    .transform((value, context) => {
      const word = value
        .trim()
        .toLowerCase()
        .replace(/[ _/-]/g, "");
      const found = known.get(word);
      if (found !== undefined) return found;
      const guess = values.length > 1 ? nearest(value, values) : undefined;
      return refuse(context, `cannot be ${shown(value)}`, guess ? `Did you mean ${guess}? ${allowed}` : allowed);
    })
    .meta({ enum: [...values] });
}
