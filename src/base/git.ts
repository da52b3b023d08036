import { appendFile, realpath, stat } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { BadInput } from "./errors.ts";
import { readIfPresent } from "./files.ts";
import { runLocal } from "./process.ts";
import { quote } from "./shell.ts";

/**
 * Call before writing a secret at `path`, which gets a line in the `.gitignore` beside it. That is done outside a
 * repository too, since `git init` may come later. What git already tracks cannot be ignored, and is refused.
 */
export async function keepOutOfGit(path: string): Promise<void> {
  const found = await stat(path).catch(() => undefined);
  // A pipe or a terminal, such as /dev/stdout, keeps nothing.
  if (found && !found.isFile() && !found.isDirectory()) return;
  const real = found ? await realpath(path) : resolve(path);
  const [folder, name] = [dirname(real), basename(real)];
  if ((await trackedByGit(folder, [name])).length > 0) {
    throw new BadInput("git.tracked", "this would hold a secret, and git tracks it", {
      where: path,
      fix: `Run \`git rm -r --cached ${quote(path)}\`, or name another path. Replace any secret that was committed.`,
    });
  }
  await ignoreInGit(folder, [patternFor(name)]);
}

/** Adds those of `patterns` that the folder's `.gitignore` lacks, and keeps what is there. */
export async function ignoreInGit(folder: string, patterns: readonly string[]): Promise<void> {
  const file = join(folder, ".gitignore");
  const text = (await readIfPresent(file)) ?? "";
  const lines = text.split(/\r?\n/);
  // The last rule that matches wins, so one that a `!` follows may be undone.
  const inForce = lines.slice(lines.findLastIndex((line) => line.startsWith("!")) + 1);
  const missing = patterns.filter((pattern) => !inForce.includes(pattern));
  if (missing.length > 0) await appendFile(file, `${/[^\n]$/.test(text) ? "\n" : ""}${missing.join("\n")}\n`);
}

/** The files at or under these names in `folder` that are in git's index. None without git or a repository. */
export async function trackedByGit(folder: string, names: readonly string[]): Promise<string[]> {
  const args = ["--literal-pathspecs", "-C", folder, "ls-files", "-z", "--", ...names];
  const { stdout } = await runLocal("git", args).catch(() => ({ stdout: "" }));
  return stdout.split("\0").filter((name) => name !== "" && basename(name) !== ".gitignore");
}

/** Matches the one name, in the folder of the `.gitignore` alone. */
export function patternFor(name: string): string {
  return `/${name.replace(/[\\*?[\] ]/g, "\\$&").replace(/[\r\n]/g, "?")}`;
}
