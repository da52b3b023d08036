import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { repositoryFile } from "../harness/scratch.ts";

const recorded = readFileSync(repositoryFile("test/fixtures/error-codes.txt"), "utf8").trim().split("\n");
const source = readdirSync(repositoryFile("src"), { recursive: true, encoding: "utf8" })
  .filter((path) => path.endsWith(".ts") && !path.endsWith(".test.ts"))
  .map((path) => readFileSync(repositoryFile(`src/${path}`), "utf8"))
  .join("\n");

test("no recorded error code has been renamed or removed", () => {
  expect(recorded.filter((code) => !source.includes(`"${code}"`))).toEqual([]);
});

test("a code that is given straight to an error is recorded", () => {
  const given = [...source.matchAll(/(?:BootkeelError|BadInput|ErrorList|inputError|throwAll)\(\s*"([\w.-]+)"/g)];
  const missing = given.map(([, code = ""]) => code).filter((code) => !recorded.includes(code));
  expect(missing, "Add them to test/fixtures/error-codes.txt").toEqual([]);
});
