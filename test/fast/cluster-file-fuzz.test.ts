import { test } from "vitest";
import { fuzzText, fuzzValues } from "../harness/fuzz-cluster-file.ts";

test("damaged text is refused with a place and a fix, or gives a cluster of inert values", () => {
  fuzzText({ seed: 1, numRuns: 200 });
});

test("a wrong value is refused with a place and a fix, or gives a cluster of inert values", () => {
  fuzzValues({ seed: 1, numRuns: 200 });
});
