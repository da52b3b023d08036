import { mkdir, mkdtemp, readdir, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, expect, test } from "vitest";
import { BOOTKEEL_VERSION } from "../../src/base/version.ts";
import { committedCopy, npm, run } from "../harness/package.ts";

const root = fileURLToPath(new URL("../..", import.meta.url));
let scratch: string;
let repository: string;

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
  // Messages name pages of the manual by this path.
  expect(await readdir(join(installed, "docs/start"))).toContain("checklist.md");
  expect(await readdir(installed)).not.toContain("node_modules");
}

beforeAll(async () => {
  scratch = await mkdtemp(join(tmpdir(), "bootkeel-package-"));
  repository = await committedCopy(await folder("repository"));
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

  const manual = await readFile(join(root, "docs/reference/library.md"), "utf8");
  const examples = [...manual.matchAll(/```ts\n(.*?)```/gs)].map(([, text]) => text);
  expect(examples.length).toBeGreaterThan(1);
  const mistake = '// @ts-expect-error\ndefineCluster({ name: "a", platform: { type: "ssh", ssh: { port: "22" } } });';
  const sources = [...examples, `import { defineCluster } from "bootkeel";\n${mistake}\n`];
  const files = sources.map((_, index) => `example-${index}.ts`);
  await Promise.all(files.map((name, index) => writeFile(join(project, name), String(sources[index]))));
  const types = ["--types", "node", "--typeRoots", join(root, "node_modules/@types"), "--lib", "es2023"];
  const strictly = ["--noEmit", "--strict", "--module", "nodenext", ...types];
  await run(project, join(root, "node_modules/.bin/tsc"), ...strictly, ...files);
});

test("a git URL installs globally and runs", async () => {
  const prefix = await folder("global");
  await npm(scratch, "install", "--global", "--prefix", prefix, `git+file://${repository}`);
  await expectWorking(join(prefix, "bin/bootkeel"), join(prefix, "lib/node_modules/bootkeel"));
});
