import { execFile } from "node:child_process";
import { cp } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { repositoryFile } from "./scratch.ts";

/** Without what the `npm test` above us set for this checkout, but with the machine's registry settings. */
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_(\w+_)?prefix)/.test(name)),
);

export async function run(cwd: string, program: string, ...args: string[]): Promise<string> {
  return (await promisify(execFile)(program, args, { cwd, env })).stdout;
}

export function npm(cwd: string, ...args: string[]): Promise<string> {
  return run(cwd, "npm", ...args, "--prefer-offline", "--no-audit", "--no-fund");
}

/** Makes a repository of the working tree in this empty folder, so that changes not yet committed are tested too. */
export async function committedCopy(repository: string): Promise<string> {
  const root = repositoryFile("");
  const listed = await run(root, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard");
  const deleted = new Set((await run(root, "git", "ls-files", "-z", "--deleted")).split("\0"));
  for (const path of listed.split("\0").filter((name) => !deleted.has(name))) {
    await cp(join(root, path), join(repository, path));
  }
  await run(repository, "git", "init", "-q");
  await run(repository, "git", "add", "-A");
  const author = ["-c", "user.name=test", "-c", "user.email=test@example.test", "-c", "commit.gpgsign=false"];
  await run(repository, "git", ...author, "commit", "-q", "-m", "Package");
  return repository;
}
