import { BadInput } from "./errors.ts";

const UNIT_MS: Readonly<Record<string, number>> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

export const DURATION_PATTERN = /^(?:\d{1,9}(?:ms|s|m|h|d)){1,5}$/;

/** Reads `90s`, `10m`, `1h30m` or `30d`. */
export function durationMs(text: string): number {
  if (!DURATION_PATTERN.test(text)) {
    throw new BadInput("usage.bad-duration", `${JSON.stringify(text)} is not a length of time`, {
      fix: "Write a whole number and a unit, such as 90s, 10m, 8h or 30d.",
    });
  }
  return [...text.matchAll(/(\d+)([a-z]+)/g)].reduce(
    (sum, [, count, unit = ""]) => sum + Number(count) * (UNIT_MS[unit] ?? 0),
    0,
  );
}
