import { test } from "vitest";
import { fuzzText, fuzzValues } from "../harness/fuzz-cluster-file.ts";

const parameters = { seed: Number(process.env.FUZZ_SEED ?? 2), numRuns: Number(process.env.FUZZ_RUNS ?? 20_000) };

test("no damaged text crashes the reader or slips a command into a value", () => {
  fuzzText(parameters);
});

test("no wrong value crashes the checks or slips a command through", () => {
  fuzzValues(parameters);
});
