import { execFileSync } from "node:child_process";
import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import type { JsonObject } from "../../src/base/json.ts";
import { ENGINE, TestEngine } from "../harness/docker-engine.ts";
import { eventually, type Project } from "../harness/index.ts";
import { expectTraffic, readyNodes, webObjects } from "../harness/workload.ts";

const C1 = { name: "c1", role: "control-plane" };
const W1 = { name: "w1", role: "worker" };
const SHOP = "example.test/shop:1";
const STRANGERS = ["stranger", "stranger-net", "stranger-volume"];

let engine: TestEngine;
let project: Project;

beforeAll(async () => {
  engine = await TestEngine.start();
  await engine.importBusybox(SHOP);
  await engine.docker("network", "create", "stranger-net");
  const stranger = ["--name", "stranger", "--network", "stranger-net", "-v", "stranger-volume:/data"];
  await engine.docker("create", ...stranger, SHOP, "sleep", "1");
});
afterAll(() => engine?.hosts.destroy());
afterEach(async ({ task }) => {
  if (task.result?.state !== "fail") return;
  const file = join(mkdtempSync(join(tmpdir(), "bootkeel-failure-")), "machines.log");
  writeFileSync(file, await engine.journals());
  console.error(`${task.result.errors?.[0]?.message}\nThe machines' logs are in ${file}`);
  await project.bootkeel("destroy", "--yes");
});

async function install(cluster: JsonObject, nodes: readonly string[]): Promise<void> {
  project = engine.project(cluster);
  await project.apply();
  expect(await readyNodes(project)).toEqual(nodes);
  await project.must("check");
}

async function runShop(clientNode: string, webNode: string): Promise<void> {
  await project.kubectlApply(...webObjects("client", SHOP, clientNode), ...webObjects("web", SHOP, webNode));
  await project.kubectl("wait", "--for=condition=Available", "deployment/client", "deployment/web", "--timeout=120s");
  await expectTraffic(project);
}

/** With no `apply`, and with the kubeconfig from before. */
async function expectReturn(): Promise<void> {
  await eventually(() => project.kubectl("get", "--raw", "/readyz"), 180);
  await eventually(() => project.must("check"), 180);
}

async function expectCleanDestroy(): Promise<void> {
  await project.must("destroy", "--yes");
  expect(await engine.contents()).toEqual(STRANGERS);
}

async function expectShopAt(port: number): Promise<void> {
  const spec = { type: "NodePort", selector: { app: "web" }, ports: [{ port: 80, targetPort: 8080, nodePort: 30080 }] };
  await project.kubectlApply({ apiVersion: "v1", kind: "Service", metadata: { name: "outside" }, spec });
  const get = ["curl", "-sSf", "--max-time", "3", "--noproxy", "*", `http://${engine.address}:${port}/`];
  expect(await eventually(() => project.spawn(get).succeeds())).toBe("hello\n");
}

test("one machine comes up, gains a worker, runs loaded images and takes a new port at a reboot", async () => {
  await install({ machines: [C1] }, ["c1"]);
  expect(await project.must("kubeconfig")).toContain(`https://${engine.address}:2`);

  project.write({ platform: { type: "docker" }, machines: [C1, W1] });
  await project.apply();
  expect(await readyNodes(project)).toEqual(["c1", "w1"]);
  expect(JSON.parse((await project.apply("--json")).stdout)).toMatchObject({ changed: false });

  const archive = join(project.directory, "shop.tar");
  await engine.docker("save", "--output", archive, SHOP);
  execFileSync("gzip", [archive]);
  expect(await project.must("image", "load", "shop.tar.gz", "--machine", "c1")).toBe(`Loaded ${SHOP} on c1.\n`);
  expect(await project.must("image", "load", SHOP)).toBe(`Loaded ${SHOP} on c1, w1.\n`);
  for (const [source, code] of [
    ["no-such:1", "image.not-found"],
    ["cluster.yaml", "image.refused"],
  ] as const) {
    expect.soft((await project.bootkeel("image", "load", source, "--json")).stderr).toContain(code);
  }
  await runShop("w1", "w1");

  const docker = { ports: [{ machine: "w1", port: 30080, hostPort: 8080 }] };
  project.write({ platform: { type: "docker", docker }, machines: [C1, W1] });
  expect.soft((await project.bootkeel("plan")).stderr).toContain("`bootkeel reboot w1` applies them");
  await project.must("reboot", "w1", "--yes");
  await expectShopAt(8080);
  await expectCleanDestroy();
});

test("a self-hosted control plane comes up", async () => {
  await install({ controlPlane: { mode: "selfHosted" }, machines: [C1] }, ["c1"]);
  expect(await project.kubectl("get", "daemonsets", "--namespace=kube-system", "-o", "name")).toContain(
    "kube-apiserver",
  );
  await expectCleanDestroy();
});

test("three controllers and a worker come up, and return after the engine restarts", async () => {
  await install({ machines: [C1, { ...C1, name: "c2" }, { ...C1, name: "c3" }, W1] }, ["c1", "c2", "c3", "w1"]);
  await engine.hosts.sh(ENGINE, "systemctl restart docker");
  await expectReturn();
  await expectCleanDestroy();
});

test("the engine's host as the node serves on its own address, survives its reboot and is left as it was", async () => {
  const look = `ip -br link | sed 's|[ @].*||' | grep -v '^br-' | sort; nft list tables | grep -E 'bootkeel|kube' || true
    iptables-save | grep -E 'KUBE|CNI|bootkeel' || true; ls /opt /etc/systemd/system`;
  const before = await engine.hosts.sh(ENGINE, look);
  const platform = { type: "docker", docker: { hostNode: true } };
  await install({ platform, machines: [{ ...C1, address: engine.address }] }, ["c1"]);
  expect(await project.must("kubeconfig")).toContain(`https://${engine.address}:6443`);
  await project.must("image", "load", SHOP);
  await runShop("c1", "c1");
  await expectShopAt(30080);

  await engine.powerCycle();
  await expectReturn();
  await expectShopAt(30080);
  await expectCleanDestroy();
  expect(await engine.hosts.sh(ENGINE, look)).toBe(before);
});
