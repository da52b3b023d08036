import { expect, test } from "vitest";
import { medianRun, shown, summarize } from "./measure.ts";

test("the median is taken by value, and of an even number lies between the middle two", () => {
  expect(summarize([100, 9, 20])).toEqual({ median: 20, min: 9, max: 100, samples: [100, 9, 20] });
  expect(summarize([4, 1, 2, 10]).median).toBe(3);
});

test("no samples give no figure", () => {
  expect(() => summarize([])).toThrow("nothing was measured");
});

test("of two middle runs, the slower is the one that is drawn", () => {
  expect(medianRun([{ seconds: 12 }, { seconds: 9 }])).toEqual({ seconds: 12 });
});

test("a figure from a single run says so", () => {
  expect(shown(summarize([2]), "s")).toBe("2.0 s (one run)");
  expect(shown(summarize([2, 3, 7]), "s")).toBe("3.0 s (2.0 to 7.0)");
});
