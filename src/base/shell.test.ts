import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { quoteAll } from "./shell.ts";

test("any text reaches a command as one word, unchanged", () => {
  const unit = fc.constantFrom(..."a1é '\"\\$`(){}[]*?~#!&|;<>=%-\n\t");
  const words = fc.sample(fc.string({ unit }), { seed: 1, numRuns: 500 });
  const printed = execFileSync("sh", ["-c", `printf '%s\\0' ${quoteAll(words)}`], { encoding: "utf8" });
  expect(printed.split("\0").slice(0, -1)).toEqual(words);
});
