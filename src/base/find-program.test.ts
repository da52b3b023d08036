import { mkdirSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { scratchDirectory } from "../../test/harness/scratch.ts";
import { findProgram } from "./find-program.ts";

afterEach(() => vi.unstubAllEnvs());

function folderWith(files: Record<string, number>): string {
  const folder = scratchDirectory("programs");
  for (const [name, mode] of Object.entries(files)) writeFileSync(join(folder, name), "", { mode });
  return folder;
}

test("an earlier name wins over an earlier folder", () => {
  const [first, second] = [folderWith({ "bk-other": 0o755 }), folderWith({ "bk-best": 0o755, "bk-other": 0o755 })];
  vi.stubEnv("PATH", `${first}:${second}`);
  expect(findProgram("bk-none", "bk-best", "bk-other")).toBe(join(second, "bk-best"));
  expect(findProgram("bk-other")).toBe(join(first, "bk-other"));
});

test("folders, plain files and relative entries of PATH give no program", () => {
  const folder = folderWith({ "bk-plain": 0o644 });
  mkdirSync(join(folder, "bk-folder"));
  vi.stubEnv("PATH", `${folder}::${relative(".", folderWith({ "bk-near": 0o755 }))}`);
  expect(findProgram("bk-plain", "bk-folder", "bk-near")).toBeUndefined();
});
