import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { repositoryFile } from "../harness/scratch.ts";

/** A code's place: first in a call that makes an error, or last in one that refuses a value. */
const CODE =
  /(?:Error|ErrorList|throwAll|problem|fail|failure|super)\(\s*"([a-z][a-z0-9.-]+)"|"(config\.[a-z-]+)"\s*[,)]/g;

test("the error codes are as recorded", async () => {
  const sources = readdirSync(repositoryFile("src"), { recursive: true, encoding: "utf8" })
    .filter((path) => path.endsWith(".ts") && !path.endsWith(".test.ts"))
    .map((path) => readFileSync(repositoryFile(`src/${path}`), "utf8"));
  const codes = new Set(sources.flatMap((text) => [...text.matchAll(CODE)].map(([, first, last]) => first ?? last)));
  const advice = "A code is never renamed. For a new one, run: npm run docs";
  await expect(`${[...codes].sort().join("\n")}\n`, advice).toMatchFileSnapshot(
    repositoryFile("test/fixtures/error-codes.txt"),
  );
});
