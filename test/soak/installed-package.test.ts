import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { BOOTKEEL_VERSION } from "../../src/base/version.ts";
import { removeHosts } from "../../src/platforms/sandbox/sandbox.ts";
import { Command } from "../harness/command.ts";
import { condaPrograms } from "../harness/conda.ts";
import { forTest, PlainHosts, Project } from "../harness/index.ts";
import { listen } from "../harness/loopback.ts";
import { committedCopy, npm } from "../harness/package.ts";
import { addUserScript } from "../harness/plain-hosts.ts";
import { repositoryFile, scratchDirectory } from "../harness/scratch.ts";

/** A user's program. Its provider is an HTTP API, which the test serves with real hosts. */
const PROGRAM = `import { apply, check, defineCluster, destroy, withPlatform } from "bootkeel";
const objects = [{ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "greeting" }, data: { text: "hello" } }];
const file = { ...JSON.parse(process.argv[4]), addons: { custom: { greeting: { namespace: "greeting", objects } } } };
const provider = async (method, name = "") => (await fetch(process.argv[3] + name, { method })).json();
const cluster = withPlatform(defineCluster(file), {
  list: () => provider("GET"),
  start: ({ name }) => provider("PUT", name),
  remove: (name) => provider("DELETE", name),
});
if (process.argv[2] === "destroy") await destroy(cluster);
else {
  const [first, second] = [await apply(cluster), await apply(cluster)];
  console.log(JSON.stringify({ changed: [first.changed, second.changed], passed: (await check(cluster)).passed }));
}`;

async function provide(hosts: PlainHosts, method: string | undefined, name: string): Promise<unknown> {
  if (method === "DELETE") await removeHosts(hosts.sandbox, [name]);
  if (method === "PUT") {
    await hosts.powerOn(name);
    await hosts.sh(name, addUserScript("admin", readFileSync(`${hosts.identityFile}.pub`, "utf8").trim()));
    await hosts.sh(name, "echo 'admin ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/admin");
  }
  return hosts.names.map((each) => ({ name: each, running: true }));
}

test("on the newest Node.js, the library from the tarball makes a cluster with a user's own platform and addon", async () => {
  const node = join(await condaPrograms("nodejs"), "node");
  expect(Number.parseInt(await new Command([node, "-p", "process.versions.node"]).succeeds(), 10)).toBeGreaterThan(22);
  const hosts = await PlainHosts.create(["c1"]);
  await removeHosts(hosts.sandbox, ["c1"]);
  const project = forTest(new Project({ machines: [hosts.machine("c1", "control-plane")] }, hosts));
  await project.fetchRelease();

  const server = createServer(async ({ method, url = "" }, response) =>
    response.end(JSON.stringify(await provide(hosts, method, url.slice(1)))),
  );
  onTestFinished(() => void server.close());
  const port = await listen(server);
  await hosts.expose(port);

  await npm(repositoryFile(""), "pack", "--pack-destination", project.directory);
  writeFileSync(join(project.directory, "package.json"), '{"private": true, "type": "module"}');
  await npm(project.directory, "install", `./bootkeel-${BOOTKEEL_VERSION}.tgz`);
  writeFileSync(join(project.directory, "program.js"), PROGRAM);
  const file = JSON.stringify(parse(readFileSync(project.file, "utf8")));
  const run = (what: string) =>
    project.spawn([node, "program.js", what, `http://${hosts.gateway}:${port}/`, file]).result;

  expect(await run("apply")).toEqual({ code: 0, stdout: '{"changed":[true,false],"passed":true}\n', stderr: "" });
  expect(await project.kubectl("get", "-n", "greeting", "configmap/greeting", "-o", "jsonpath={.data.text}")).toBe(
    "hello",
  );
  expect(await project.spawn([node, "node_modules/.bin/bootkeel", "status"]).result).toMatchObject({ code: 0 });
  expect(await run("destroy")).toEqual({ code: 0, stdout: "", stderr: "" });
  expect(hosts.names).toEqual([]);
});

test("the command, installed globally from a git URL, makes a cluster", async () => {
  const prefix = scratchDirectory("global");
  const repository = await committedCopy(scratchDirectory("repository"));
  await npm(prefix, "install", "--global", "--prefix", prefix, `git+file://${repository}`);
  const project = forTest(new Project({ machines: [{ name: "c1", role: "control-plane" }] }));
  await project.spawn([join(prefix, "bin/bootkeel"), "apply", "--yes"]).succeeds();
  expect(await project.kubectl("get", "nodes", "--no-headers")).toMatch(/^c1 +Ready /);
});
