import { expect, test } from "vitest";
import { durationMs } from "./duration.ts";

test("units add up", () => {
  expect(["250ms", "90s", "1h30m", "365d"].map(durationMs)).toEqual([250, 90_000, 5_400_000, 31_536_000_000]);
});

test("a number with no unit, or an unknown one, is refused", () => {
  for (const text of ["5", "1y", "1.5h", "-1s", ""]) expect(() => durationMs(text)).toThrow("not a length of time");
});
