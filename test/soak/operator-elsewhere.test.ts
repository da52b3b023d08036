import { writeFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import type { JsonObject } from "../../src/base/json.ts";
import { closeSsh, firstBoot, openSsh, untilDone } from "../harness/blank-hosts.ts";
import { EXTERNAL_ETCD, startExternalEtcd } from "../harness/external-etcd.ts";
import { eventually, forTest, PlainHosts, Project } from "../harness/index.ts";
import { listen } from "../harness/loopback.ts";
import { awaitVersion, patchVersion, serveChannel, writeChannel } from "../harness/operator.ts";

async function update(project: Project, version: string): Promise<void> {
  await patchVersion(project, { version });
  await awaitVersion(
    project,
    { version: expect.stringContaining(`${version}.`), Progressing: { status: "False" } },
    400,
  );
  await awaitVersion(project, { Available: { status: "True" }, Degraded: { status: "False" } });
}

/** Each Ready Node's pool, or else its name, and its kubelet's minor version. */
async function readyMinors(project: Project): Promise<string[]> {
  const lines = await project.kubectl("get", "nodes", "--no-headers");
  return [...lines.matchAll(/^(\w+)\S* +Ready .* v1\.(\d+)\./gm)].map(([, name, minor]) => `${name} ${minor}`).sort();
}

test("a pool's instances keep working through the operator's update and apply's, and new ones get the new release", async () => {
  const hosts = await PlainHosts.create(["c1", "early", "late"]);
  const addresses = ["early", "late"].map((name) => `${hosts.address(name)}/32`);
  const file = (version: string, more: JsonObject = {}): JsonObject => ({
    kubernetes: { version },
    boot: { secrets: "server", address: hosts.gateway },
    machines: [hosts.machine("c1", "control-plane")],
    pools: [{ name: "spot", role: "worker", count: 2, join: { addresses } }],
    ...more,
  });
  const project = forTest(new Project(file("1.33"), hosts));
  const operator = await serveChannel(project, undefined, hosts.gateway);
  await writeChannel(project, "channel.key", "1.33");
  project.write(file("1.32", { operator }));
  await closeSsh(hosts, ...hosts.names);

  const serve = await project.start("serve");
  await serve.prints(/Listening/);
  await firstBoot(hosts, "c1", await project.must("token", "create", "c1"));
  await untilDone(hosts, "c1");
  await serve.prints(/The control plane is up/);
  await serve.kill("SIGINT");
  const userData = await project.must("token", "create", "spot");
  await firstBoot(hosts, "early", userData);
  await untilDone(hosts, "early");

  await openSsh(hosts, "c1");
  await project.apply();
  await closeSsh(hosts, "c1");
  await update(project, "1.33");
  await firstBoot(hosts, "late", userData);
  await untilDone(hosts, "late");
  await eventually(async () => expect(await readyMinors(project)).toEqual(["c1 33", "spot 32", "spot 33"]));

  await openSsh(hosts, "c1");
  project.write(file("1.34", { operator }));
  await project.apply();
  expect(await readyMinors(project)).toEqual(["c1 34", "spot 32", "spot 33"]);
  await project.kubectl("-n", "kube-system", "rollout", "status", "daemonset/kube-proxy", "--timeout=90s");
  for (const name of ["early", "late"]) {
    expect(await hosts.sh(name, "journalctl -u bootkeel-agent -o cat")).toMatch(/imported \S+kube-proxy:1\.34\./);
  }
  await project.must("check");
});

/** A proxy that leads any name to the same port on loopback, and notes the logins that it is shown. */
async function startProxy(logins: Set<string>): Promise<number> {
  const note = (header = ""): unknown => logins.add(atob(header.replace("Basic ", "")));
  const proxy = createServer((asked, response) => {
    note(asked.headers["proxy-authorization"]);
    const { port, pathname } = new URL(String(asked.url));
    const onward = request({ host: "127.0.0.1", port, path: pathname }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode ?? 502)),
    );
    onward.on("error", () => response.destroy()).end();
  }).on("connect", ({ url, headers }, client) => {
    note(headers["proxy-authorization"]);
    const onward = connect(Number(url?.split(":").at(-1)), "127.0.0.1");
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    client.on("error", () => onward.destroy()).pipe(onward);
    onward.on("error", () => client.destroy()).pipe(client);
  });
  onTestFinished(() => proxy.close().closeAllConnections());
  return listen(proxy);
}

test("a cluster with external etcd is updated from a channel that only its proxy reaches", async () => {
  const file = {
    kubernetes: { version: "1.33" },
    etcd: { external: EXTERNAL_ETCD },
    machines: [
      { name: "c1", role: "control-plane" },
      { name: "w1", role: "worker" },
    ],
  };
  const project = forTest(new Project(file));
  await startExternalEtcd(project);
  const logins = new Set<string>();
  const proxyPort = await startProxy(logins);
  await project.hosts.expose(proxyPort);
  const operator = await serveChannel(project, undefined, "updates.example.test");
  await writeChannel(project, "channel.key", "1.34");
  // The proxy is on the hosts' network, so this computer must have nothing left to download.
  await project.fetchRelease();
  writeFileSync(join(project.directory, "proxy-url"), `http://me:hunter2@172.30.0.1:${proxyPort}\n`);
  project.write({ ...file, operator, proxy: { http: { file: "proxy-url" } } });
  await project.apply();

  await update(project, "1.34");
  expect(await readyMinors(project)).toEqual(["c1 34", "w1 34"]);
  expect([...logins]).toEqual(["me:hunter2"]);
  expect(await project.kubectl("get", "bootkeel", "-o", "json")).not.toContain("hunter2");
  for (const name of ["c1", "w1"]) expect(await project.hosts.sh(name, "journalctl")).not.toContain("hunter2");
  await project.must("check");
});
