import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { clusterFromText } from "../../src/config/load.ts";
import { SERIES } from "../../src/config/versions.ts";
import { condaPrograms } from "../harness/conda.ts";
import { repositoryFile } from "../harness/scratch.ts";

const UPSTREAM = readFileSync(repositoryFile(".github/workflows/upstream.yaml"), "utf8");

test("the manual's workflow and the repository's pass actionlint, with shellcheck", async () => {
  const [, input] =
    /```yaml\n(.*?)```/s.exec(readFileSync(repositoryFile("docs/operate/ci.md"), "utf8")) ?? expect.unreachable();
  const bin = await condaPrograms("actionlint", "shellcheck");
  const args = ["-shellcheck", join(bin, "shellcheck"), "-"];
  const lint = (text = "") => spawnSync(join(bin, "actionlint"), args, { input: text, encoding: "utf8" });
  expect(lint(input)).toMatchObject({ status: 0, stdout: "" });
  expect(lint(UPSTREAM)).toMatchObject({ status: 0, stdout: "" });
  expect(lint(input?.replace("runner.temp", "runner.tmp")).status).toBe(1);
});

test("the repository's workflow has valid cluster files, for the three minor versions that upstream supports", () => {
  const { strategy, steps } = parse(UPSTREAM).jobs.cluster;
  expect(strategy.matrix.minor).toEqual(Object.keys(SERIES).slice(-3));
  const platforms = steps.flatMap(({ run = "" }) => {
    const text = /<<END\n(.*)END/s.exec(run)?.[1]?.replace("$MINOR", "1.37").replace("$ADDRESS", "192.0.2.11");
    return text ? [clusterFromText(text, "cluster.yaml").cluster.platform.type] : [];
  });
  expect(platforms.sort()).toEqual(strategy.matrix.platform.sort());
});
