import { execFileSync } from "node:child_process";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { quote } from "../../src/base/shell.ts";
import { Command } from "../harness/command.ts";
import { condaPrograms } from "../harness/conda.ts";
import { runOffline } from "../harness/offline-command.ts";

const COMPLETED = [
  ["bootkeel vali", "validate"],
  ["bootkeel backup res", "restore"],
  ["bootkeel plan --gr", "--graph"],
  ["bootkeel plan -f pro", "prod.backup"],
  ["bootkeel backup restore pro", "prod.backup"],
] as const;

let folder: string;
let shells: string;
const options = () => ({ cwd: folder, env: { PATH: process.env.PATH, HOME: folder, TERM: "xterm", SHELL: "/bin/sh" } });

beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), "bootkeel-completion-"));
  shells = await condaPrograms("zsh", "fish");
  await writeFile(join(folder, "prod.backup"), "");
  const scriptFor = async (shell: string): Promise<string> => (await runOffline(folder, "completion", shell)).stdout;
  await writeFile(join(folder, "bootkeel.fish"), await scriptFor("fish"));
  await writeFile(
    join(folder, ".zshrc"),
    `autoload -U compinit; compinit -u -D\n${await scriptFor("zsh")}\nbootkeel() { echo "<$@[-1]>"; exit; }; PS1=ready:`,
  );
}, 300_000);
afterAll(() => rm(folder, { recursive: true }));

test.each(COMPLETED)("fish completes %s", (typed, word) => {
  const script = `source bootkeel.fish; complete -C ${quote(typed)}`;
  const offered = execFileSync(join(shells, "fish"), ["--no-config", "-c", script], options());
  expect(String(offered).match(/^\S+/gm)).toEqual([word]);
});

test.each(COMPLETED)("zsh completes %s", async (typed, word) => {
  const line = `exec ${quote(join(shells, "zsh"))} -di`;
  const zsh = new Command(["script", "-qec", line, "/dev/null"], { ...options(), stdin: null });
  await zsh.prints(/ready:/);
  zsh.child.stdin.write(`${typed}\t\n`);
  expect((await zsh.result).stdout).toContain(`<${word}>`);
});
