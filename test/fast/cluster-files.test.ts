import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { loadCluster } from "../../src/config/load.ts";
import { runOffline } from "../harness/offline-command.ts";

const folder = fileURLToPath(new URL("../../../shared/cluster-files", import.meta.url));
const ABSENT = "../shared/cluster-files is not beside this checkout";

test("every spelling of the clean file gives the same cluster", async ({ skip }) => {
  skip(!existsSync(folder), ABSENT);
  const printed = async (file: string): Promise<string> =>
    JSON.stringify((await loadCluster([join(folder, file)])).cluster);
  const names = readdirSync(join(folder, "same"));
  expect(names).not.toEqual([]);
  for (const name of names) expect(await printed(`same/${name}`), name).toBe(await printed("clean.yaml"));
});

test("every refused file exits with 2, and its message has the line and the cause", async ({ skip }) => {
  skip(!existsSync(folder), ABSENT);
  const refused = join(folder, "refused");
  const before = readdirSync(refused);
  const [, ...rows] = readFileSync(join(refused, "expected.tsv"), "utf8").trim().split("\n");
  expect(rows).toHaveLength(before.length - 1);
  for (const [file = "", lines = "", words = ""] of rows.map((row) => row.split("\t"))) {
    const { code, stdout, stderr } = await runOffline(refused, "validate", "-f", file);
    expect([code, stdout], file).toEqual([2, ""]);
    if (lines !== "-") expect(stderr).toMatch(new RegExp(`${file}:(${lines}):`));
    for (const word of words.split(" ")) expect(stderr.toLowerCase()).toContain(word.toLowerCase());
  }
  expect(readdirSync(refused)).toEqual(before);
});
