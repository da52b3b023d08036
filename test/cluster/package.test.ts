import { execFile } from "node:child_process";
import { cp, mkdir, mkdtemp, readdir, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { BOOTKEEL_VERSION } from "../../src/base/version.ts";

const root = fileURLToPath(new URL("../..", import.meta.url));
let scratch: string;
let repository: string;

/** Without what the `npm test` above us set for this checkout, but with the machine's registry settings. */
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_(\w+_)?prefix)/.test(name)),
);

async function run(cwd: string, program: string, ...args: string[]): Promise<string> {
  return (await promisify(execFile)(program, args, { cwd, env })).stdout;
}

async function npm(cwd: string, ...args: string[]): Promise<string> {
  return run(cwd, "npm", ...args, "--prefer-offline", "--no-audit", "--no-fund");
}

async function folder(name: string): Promise<string> {
  await mkdir(join(scratch, name));
  return join(scratch, name);
}

async function expectWorking(command: string, installed: string): Promise<void> {
  const work = await mkdtemp(join(scratch, "work-"));
  expect((await run(work, command, "--version")).trim()).toBe(BOOTKEEL_VERSION);
  await run(work, command, "init");
  expect(await run(work, command, "validate")).toContain("is valid");
  expect(await readdir(join(installed, "dist"))).toContain("agent.js");
  expect(await readdir(installed)).not.toContain("node_modules");
}

beforeAll(async () => {
  scratch = await mkdtemp(join(tmpdir(), "bootkeel-package-"));
  repository = await folder("repository");
  // The working tree, so that changes not yet committed are tested too.
  const listed = await run(root, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard");
  const deleted = new Set((await run(root, "git", "ls-files", "-z", "--deleted")).split("\0"));
  for (const path of listed.split("\0").filter((name) => !deleted.has(name))) {
    await cp(join(root, path), join(repository, path));
  }
  await run(repository, "git", "init", "-q");
  await run(repository, "git", "add", "-A");
  const author = ["-c", "user.name=test", "-c", "user.email=test@example.test", "-c", "commit.gpgsign=false"];
  await run(repository, "git", ...author, "commit", "-q", "-m", "Package");
});

afterAll(() => rm(scratch, { recursive: true, force: true }));

test("the tarball that npm pack makes installs, with a working command and a typed library", async () => {
  // After the commit, so the install from git below still starts with no dependencies.
  await symlink(join(root, "node_modules"), join(repository, "node_modules"));
  await npm(repository, "pack", "--pack-destination", scratch);
  const project = await folder("project");
  await writeFile(join(project, "package.json"), '{"private": true, "type": "module"}');
  await npm(project, "install", join(scratch, `bootkeel-${BOOTKEEL_VERSION}.tgz`));
  await expectWorking(join(project, "node_modules/.bin/bootkeel"), join(project, "node_modules/bootkeel"));

  const use = `import { defineCluster, render } from "bootkeel";
    const machines = [{ name: "c1", role: "control-plane" }];
    const file = { name: "a", kubernetes: { source: "packages" }, platform: { type: "sandbox" }, machines };
    process.env.XDG_CONFIG_HOME = process.cwd();
    await render(defineCluster(file), { out: "out" });`;
  expect(await run(project, process.execPath, "--input-type=module", "-e", use)).toBe("");
  expect(await readdir(join(project, "out/machines"))).toEqual(["c1"]);

  const example = /```ts\n([^`]*)```/.exec(await readFile(join(root, "docs/library.md"), "utf8"))?.[1];
  const mistake = '// @ts-expect-error\ndefineCluster({ name: "a", platform: { type: "ssh", ssh: { port: "22" } } });';
  await writeFile(join(project, "example.ts"), `${example}\n${mistake}\n`);
  const types = ["--types", "node", "--typeRoots", join(root, "node_modules/@types"), "--lib", "es2023"];
  const strictly = ["--noEmit", "--strict", "--module", "nodenext", ...types];
  await run(project, join(root, "node_modules/.bin/tsc"), ...strictly, "example.ts");
});

test("a git URL installs globally and runs", async () => {
  const prefix = await folder("global");
  await npm(scratch, "install", "--global", "--prefix", prefix, `git+file://${repository}`);
  await expectWorking(join(prefix, "bin/bootkeel"), join(prefix, "lib/node_modules/bootkeel"));
});
