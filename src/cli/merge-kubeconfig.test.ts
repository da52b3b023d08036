import { execFileSync } from "node:child_process";
import { lstat, mkdtemp, readFile, rm, stat, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, expect, test } from "vitest";
import { parse } from "yaml";
import type { JsonObject } from "../base/json.ts";
import { kubeconfigFor } from "../render/kubeconfig.ts";
import { mergeKubeconfig } from "./merge-kubeconfig.ts";

const THEIRS = `# work clusters
apiVersion: v1
kind: Config
current-context: work
clusters:
  - name: work
    cluster:
      server: https://work.example.test # by VPN
contexts:
  - name: work
    context:
      cluster: work
      user: me
users:
  - name: me
    user:
      token: "0123"
`;

function cluster(name: string, ca = "ca", key = "key"): JsonObject {
  return kubeconfigFor({ name, servers: [{ name, url: "https://127.0.0.1:6443" }], ca, user: "admin", cert: "c", key });
}

let folder: string;
let file: string;

beforeEach(async () => {
  folder = await mkdtemp(join(tmpdir(), "bootkeel-kubeconfig-"));
  file = join(folder, "config");
});
afterEach(() => rm(folder, { recursive: true }));

test("a first kubeconfig is private and selects the cluster", async () => {
  const path = join(folder, ".kube/config");
  expect(await mergeKubeconfig(cluster("prod"), "a", [path])).toMatchObject({ currentContext: "prod" });
  expect((await stat(path)).mode & 0o777).toBe(0o600);
  expect(parse(await readFile(path, "utf8"))).toMatchObject(cluster("prod"));
});

test("other contexts, the current context, comments and a link are kept", async () => {
  await writeFile(join(folder, "real"), THEIRS);
  await symlink("real", file);
  await mergeKubeconfig(cluster("prod"), "a", [join(folder, "absent"), file]);
  const text = await readFile(file, "utf8");
  expect(text.split("\n")).toEqual(expect.arrayContaining(THEIRS.split("\n")));
  expect(parse(text).contexts.map(({ name }: { name: string }) => name)).toEqual(["work", "prod"]);
  expect((await lstat(file)).isSymbolicLink()).toBe(true);
});

test("merging again refreshes the credentials and keeps the chosen namespace", async () => {
  await mergeKubeconfig(cluster("prod"), "a", [file]);
  await writeFile(file, (await readFile(file, "utf8")).replace("cluster: prod", "cluster: prod\n      namespace: web"));
  await mergeKubeconfig(cluster("prod", "ca of the cluster made again", "new"), "a", [file]);
  expect(parse(await readFile(file, "utf8"))).toMatchObject({
    users: [{ user: { "client-key-data": btoa("new") } }],
    contexts: [{ context: { namespace: "web" } }],
  });
});

test("a name that another cluster uses is refused, in any of the files", async () => {
  const second = join(folder, "second");
  await writeFile(file, "");
  await writeFile(second, THEIRS);
  const taken = { code: "kubeconfig.name-taken" };
  await expect(mergeKubeconfig(cluster("work"), "a", [file, second])).rejects.toMatchObject(taken);
  await mergeKubeconfig(cluster("prod"), "a", [file]);
  await expect(mergeKubeconfig(cluster("prod", "other ca"), "b", [file])).rejects.toMatchObject(taken);
  expect(await readFile(second, "utf8")).toBe(THEIRS);
});

test("a damaged or locked kubeconfig is left alone", async () => {
  await writeFile(file, "clusters: [");
  await expect(mergeKubeconfig(cluster("prod"), "a", [file])).rejects.toMatchObject({ code: "kubeconfig.unreadable" });
  await writeFile(`${file}.lock`, "");
  await expect(mergeKubeconfig(cluster("prod"), "a", [file])).rejects.toMatchObject({ code: "kubeconfig.locked" });
  expect(await readFile(file, "utf8")).toBe("clusters: [");
});

test("an alias with no anchor is reported as damage", async () => {
  await writeFile(file, "clusters: *gone\n");
  await expect(mergeKubeconfig(cluster("prod"), "a", [file])).rejects.toMatchObject({ code: "kubeconfig.unreadable" });
});

test("what is not a regular file is never replaced", async () => {
  execFileSync("mkfifo", [file]);
  await expect(mergeKubeconfig(cluster("prod"), "a", [file])).rejects.toMatchObject({ code: "kubeconfig.unreadable" });
  expect((await lstat(file)).isFIFO()).toBe(true);
});
