import { existsSync, readdirSync, readFileSync } from "node:fs";
import { type Command, CommanderError } from "commander";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { createProgram } from "../../src/cli/program.ts";
import { jsonSchema, keysOf } from "../../src/config/fields.ts";
import { clusterFromText, loadCluster } from "../../src/config/load.ts";
import { completed, errorsFrom } from "../harness/cluster-file.ts";
import { repositoryFile } from "../harness/scratch.ts";

function filesIn(folder: string, pattern: RegExp): string[] {
  if (!existsSync(repositoryFile(folder))) return [];
  const names = readdirSync(repositoryFile(folder), { recursive: folder === "docs/", encoding: "utf8" });
  return names.filter((name) => pattern.test(name)).map((name) => folder + name);
}

const pages = [...filesIn("", /^README\.md$/), ...filesIn("docs/", /\.md$/)];

function blocksOf(page: string, language: RegExp): string[] {
  const blocks = [...readFileSync(repositoryFile(page), "utf8").matchAll(/^( *)```(.*)\n([\s\S]*?)^\1```/gm)];
  return blocks
    .filter(([, , info = ""]) => language.test(info))
    .map(([, margin = "", , body = ""]) => body.replace(new RegExp(`^${margin}`, "gm"), ""));
}

describe("examples", () => {
  test.each(filesIn("examples/", /\.yaml$/))("%s is a valid cluster file", async (file) => {
    expect(await errorsFrom(() => loadCluster([repositoryFile(file)]))).toEqual([]);
  });

  // A part of a file is given the required keys that it lacks. Another program's YAML is told by its own keys.
  test.each(pages)("every cluster file in %s is valid", async (page) => {
    for (const block of blocksOf(page, /^ya?ml$/)) {
      const content = parse(block);
      const isForeign = content.apiVersion !== undefined && !content.apiVersion.startsWith("bootkeel");
      if (isForeign || !Object.keys(content).some((key) => keysOf(jsonSchema()).has(key))) continue;
      const errors = await errorsFrom(() => clusterFromText(content.apiVersion ? block : withRequired(block), page));
      expect(
        errors.map(({ message }) => message),
        block,
      ).toEqual([]);
    }
  });

  test.each(pages)("every command line in %s is one that Bootkeel takes", async (page) => {
    const text = blocksOf(page, /^(sh|bash|console)$/)
      .join("")
      .replaceAll("\\\n", "");
    for (const [line, words = ""] of text.matchAll(/(?:^(?:\$ |\w+=\S+ )*|[(;|&] ?)bootkeel ([^\n#|>;&)]+)/gm)) {
      expect(await usageErrorOf(words.trim().split(/\s+/)), line).toBeUndefined();
    }
  });
});

function withRequired(block: string): string {
  const { platform, pools, machines } = parse(block);
  const isSandbox = platform
    ? platform.type === "sandbox"
    : pools || machines?.some((each: object) => !("address" in each));
  const needsNoAddress = isSandbox || (!platform && !machines && /podCIDR/.test(block));
  if (!needsNoAddress) return completed(block);
  const lacking = [platform ? "" : "platform: sandbox", machines ? "" : "machines: [{name: c1, role: control-plane}]"];
  return completed([block, ...lacking].join("\n"));
}

async function usageErrorOf(words: readonly string[]): Promise<string | undefined> {
  const silence = (command: Command): void => command.configureOutput({ writeOut: () => {} }).commands.forEach(silence);
  const program = createProgram(async () => {});
  silence(program);
  try {
    await program.parseAsync(words, { from: "user" });
    return undefined;
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    return error.exitCode === 0 ? undefined : error.message;
  }
}
