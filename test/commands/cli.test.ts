import { execFileSync } from "node:child_process";
import { mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, describe, expect, test } from "vitest";
import { parse } from "yaml";
import * as z from "zod";
import { loadCluster } from "../../src/config/load.ts";
import type { RunResult } from "../../src/host/host.ts";
import { completed } from "../harness/cluster-file.ts";
import { BUILT_COMMAND, runOffline, runOnTerminal } from "../harness/offline-command.ts";

let folder: string;
beforeEach(async () => {
  folder = await mkdtemp(join(tmpdir(), "bootkeel-cli-"));
});
afterEach(() => rm(folder, { recursive: true }));

const bootkeel = (...args: string[]): Promise<RunResult> => runOffline(folder, ...args);
const write = (text: string): Promise<void> => writeFile(join(folder, "cluster.yaml"), text);
const read = (name: string): Promise<string> => readFile(join(folder, name), "utf8");
const onLinux = test.skipIf(process.platform !== "linux");

test.each([
  ["restore", "bootkeel backup restore"],
  ["upgrade", "kubernetes.version"],
  ["log", "bootkeel logs"],
  ["deploy", "bootkeel apply"],
  ["restroy", "bootkeel --help"],
])("%s leads to %s, and never to destroy", async (word, lead) => {
  const { code, stderr } = await bootkeel("--yes", word, "x");
  expect([code, stderr]).toEqual([2, expect.stringContaining(lead)]);
  expect(stderr).not.toContain("destroy");
});

describe("init", () => {
  test.each(["sandbox", "docker", "ssh"])(
    "its %s file suits the editor's schema, render, and being uncommented",
    async (type) => {
      expect(await bootkeel("init", "--platform", type)).toMatchObject({ code: 0, stderr: "" });
      const text = await read("cluster.yaml");
      const schema = z.fromJSONSchema(JSON.parse(await read(/\$schema=(.*)/.exec(text)?.[1] ?? "")));
      const uncommented = text.replace(/^#(?! \S)/gm, "");
      expect(schema.safeParse(parse(uncommented)).error).toBeUndefined();
      expect(schema.safeParse(parse(uncommented.replace("podCIDR", "podCDIR"))).success).toBe(false);

      await write(uncommented);
      const rendered = await bootkeel("render", "--out", "assets");
      expect(rendered.code, rendered.stderr).toBe(0);
      expect(await readdir(join(folder, "assets/machines/c1"))).toEqual(["config.ign", "root"]);
    },
  );

  test("it points to the checklist, unless the machines are made to be thrown away", async () => {
    expect((await bootkeel("init", "--platform", "ssh")).stdout).toContain("docs/start/checklist.md");
    expect((await bootkeel("init", "--platform", "sandbox", "-f", "try.yaml")).stdout).toMatch(/-f try.yaml\n$/);
  });

  test("it overwrites nothing", async () => {
    await write("mine");
    expect(await bootkeel("init")).toMatchObject({ code: 2, stderr: expect.stringContaining("already exists") });
    expect([await read("cluster.yaml"), await readdir(folder)]).toEqual(["mine", ["cluster.yaml"]]);
  });

  onLinux("on a terminal it asks, and asks again after a wrong answer", async () => {
    const { code, stdout: screen } = await runOnTerminal(
      folder,
      ["init"],
      [
        [/Cluster name/, "my cluster\n"],
        [/valid name.*Cluster name/s, "Prod\n"],
        [/Platform/, "ssh\n"],
        [/SSH user/, "\n"],
        [/Control-plane nodes'/, "192.0.2.1, 192.0.2.2 192.0.2.3\n"],
        [/Workers'/, "\n"],
      ],
    );
    expect([code, screen]).toEqual([0, expect.stringContaining("is not a valid name")]);
    const { cluster } = await loadCluster([join(folder, "cluster.yaml")]);
    expect([cluster.name, ...cluster.machines.map(({ address }) => address)].join(" ")).toBe(
      "prod 192.0.2.1 192.0.2.2 192.0.2.3",
    );
  });

  onLinux("Ctrl-C at a question writes nothing", async () => {
    expect(await runOnTerminal(folder, ["init"], [[/Cluster name/, "\u0003"]])).toMatchObject({ code: 1 });
    expect(await readdir(folder)).toEqual([]);
  });
});

describe("errors", () => {
  test("an error gives the place, the cause and the way out, on standard error", async () => {
    await write(completed("network:\n  podCDIR: 10.2.0.0/16"));
    expect(await bootkeel("validate")).toEqual({
      code: 2,
      stdout: "",
      stderr: "cluster.yaml:2:3  network.podCDIR is not a known key\n  Did you mean podCIDR?\n",
    });
  });

  test("with --json they have codes, usage errors too", async () => {
    const [missing, misused] = await Promise.all([bootkeel("--json", "validate"), bootkeel("aply", "--json")]);
    expect([missing.code, misused.code]).toEqual([2, 2]);
    expect(JSON.parse(missing.stderr)).toMatchObject({ type: "error", errors: [{ code: "config.not-found" }] });
    expect(JSON.parse(misused.stderr)).toMatchObject({ code: "usage.invalid", evidence: ["Did you mean apply?"] });
  });

  test.each(["apply", "destroy"])("%s with no terminal and no --yes fails before it does anything", async (command) => {
    await write(completed("platform: sandbox\nkubernetes: {source: packages}\nmachines: [{name: c, role: master}]"));
    expect(await bootkeel(command)).toMatchObject({ code: 2, stderr: expect.stringContaining("--yes") });
    expect(await readdir(folder)).toEqual(["cluster.yaml"]);
  });

  test("a remote command's flags are not taken for ours in silence", async () => {
    const outcome = await bootkeel("ssh", "c1", "apt", "install", "-y", "jq");
    expect(outcome).toMatchObject({ code: 2, stderr: expect.stringContaining("Put -- before") });
  });

  onLinux("a terminal gets colour, unless NO_COLOR is set", async () => {
    expect((await runOnTerminal(folder, ["validate"])).stdout).toContain("\u001b[31m");
    expect((await runOnTerminal(folder, ["validate"], [], { NO_COLOR: "1" })).stdout).not.toContain("\u001b");
  });
});

describe("help", () => {
  test("--help loads no library but the parser", async () => {
    const entry = await readFile(BUILT_COMMAND, "utf8");
    const imported = [...entry.matchAll(/(?:from|^import) "(\.\/part-\w+\.js)";/gm)].map(([, name = ""]) => name);
    const parts = await Promise.all(imported.map((name) => readFile(join(BUILT_COMMAND, "..", name), "utf8")));
    const libraries = [entry, ...parts].join("\n").matchAll(/^\/\/ .*node_modules\/([^/]+)/gm);
    expect(new Set([...libraries].map(([, name]) => name))).toEqual(new Set(["commander"]));
    expect(await bootkeel("apply", "--help")).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("Examples:"),
    });
  });

  test("explain takes a key as errors write it, and suggests one for a slip", async () => {
    const [found, slip] = await Promise.all([
      bootkeel("explain", "machines[2].ssh.port", "--json"),
      bootkeel("explain", "podcidr"),
    ]);
    expect(JSON.parse(found.stdout)).toMatchObject({ name: "machines[].ssh.port", type: "1 to 65535" });
    expect(slip).toMatchObject({ code: 2, stderr: expect.stringContaining("Did you mean network.podCIDR?") });
  });

  test("bash completes commands and their flags, and leaves file names to the shell", async () => {
    const { stdout: script } = await bootkeel("completion", "bash");
    const complete = (...words: string[]): string => {
      const call = `COMP_WORDS=(bootkeel "$@"); COMP_CWORD=$#; _bootkeel; echo "\${COMPREPLY[*]}"`;
      return execFileSync("bash", ["-c", `${script}\n${call}`, "bash", ...words], { encoding: "utf8" }).trim();
    };
    expect(complete("vali")).toBe("validate");
    expect(complete("-f", "apply", "plan", "--gr")).toBe("--graph");
    expect(complete("plan", "-f", "")).toBe("");
  });
});
