import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import type { JsonObject } from "../../src/base/json.ts";
import { updatesConfig } from "../../src/boot/ignition/updates.ts";
import type { Machine } from "../../src/config/machine.ts";
import { osOf } from "../../src/config/os.ts";
import { LOCK_PATH, type LockRecord, parseLockRecord } from "../../src/engine/lock/record.ts";
import { breakLockScript } from "../../src/engine/lock/scripts.ts";
import { safetyProblem } from "../../src/engine/run/safety.ts";
import type { KubeClient } from "../../src/kube/client.ts";
import { REBOOT_ANNOTATIONS, waitingReboots } from "../../src/kube/drain/cordon.ts";
import { UNSCHEDULABLE_TAINT, uncordonNode } from "../../src/kube/drain.ts";
import { objectPath } from "../../src/kube/paths.ts";
import type { Node } from "../../src/kube/types.ts";
import { contextOf } from "../../src/render/context.ts";
import { SUBJECTS } from "../../src/render/leaves.ts";
import { rbac } from "../../src/render/manifests/rbac.ts";
import { osUpdateObjects, REBOOT_LEASE } from "../../src/render/os-updates.ts";
import { KUBELET_SEED, PATHS } from "../../src/render/paths.ts";
import { BALANCER_URL } from "../../src/render/ports.ts";
import { type BareApi, startBareApi } from "../harness/bare-api.ts";
import { textOfResource } from "../harness/boot-fixtures.ts";
import { Command, eventually } from "../harness/command.ts";
import { stubbornBudget } from "../harness/drains.ts";
import { RebootControllers } from "../harness/reboot-controllers.ts";
import { renderInput } from "../harness/render.ts";

const NODES = "/api/v1/nodes";
const PODS = "/api/v1/namespaces/default/pods";
const LEASE = `/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/${REBOOT_LEASE}`;
const MINUTE_MS = 60_000;
const CONTROLLERS = ["c1", "c2", "c3"];
/** No controller manager runs here, so Nodes come with the taint that shows it has seen their cordon. */
const SEEN = { taints: [{ key: UNSCHEDULABLE_TAINT, effect: "NoSchedule" }] };
const OWNED = {
  ownerReferences: [{ apiVersion: "apps/v1", kind: "StatefulSet", name: "db", uid: "db", controller: true }],
};
let api: BareApi;
let agent: KubeClient;
let controllers: RebootControllers;

beforeAll(async () => {
  api = await startBareApi({ "enable-admission-plugins": "NodeRestriction" });
  const context = contextOf(await renderInput({ machineDefaults: { os: { updates: "rolling" } } }));
  for (const object of [...rbac(context), ...osUpdateObjects(context)]) await api.admin.apply(object);
  agent = await api.client(SUBJECTS.nodes, []);
  // The API server takes a moment to act on new roles.
  await eventually(() => Promise.all([LEASE, NODES, PODS].map((path) => agent.get(path))), 20);
});
afterAll(() => api?.stop());
beforeEach(async () => {
  for (const path of [NODES, `${PODS}?gracePeriodSeconds=0`]) await api.admin.delete(path);
  await api.admin.mergePatch(LEASE, { metadata: { annotations: null } });
  for (const name of CONTROLLERS) await node(name);
  controllers = new RebootControllers(agent, CONTROLLERS);
});

async function node(name: string): Promise<void> {
  await api.admin.apply({ apiVersion: "v1", kind: "Node", metadata: { name }, spec: SEEN });
  await report(name, "first", true);
}

function report(name: string, bootID: string, ready: boolean): Promise<unknown> {
  const status = { nodeInfo: { bootID }, conditions: [{ type: "Ready", status: ready ? "True" : "False" }] };
  return api.admin.mergePatch(`${NODES}/${name}/status`, { status });
}

function ask(name: string, more: Record<string, string> = {}): Promise<unknown> {
  const annotations = { [REBOOT_ANNOTATIONS.wanted]: "first", ...more };
  return api.admin.mergePatch(`${NODES}/${name}`, { metadata: { annotations } });
}

async function pod(name: string, nodeName: string, metadata: JsonObject): Promise<void> {
  const spec = { nodeName, terminationGracePeriodSeconds: 0, containers: [{ name: "c", image: "none" }] };
  await api.admin.apply({ apiVersion: "v1", kind: "Pod", metadata: { name, namespace: "default", ...metadata }, spec });
  const status = { phase: "Running", conditions: [{ type: "Ready", status: "True" }] };
  await api.admin.mergePatch(`${PODS}/${name}/status`, { status });
}

/** Gives the nodes that are then cordoned, and those that may reboot. */
async function round(): Promise<{ cordoned: string[]; granted: string[] }> {
  await controllers.round();
  const nodes = await api.admin.list<Node>(NODES);
  const where = (fits: (node: Node) => unknown): string[] => nodes.filter(fits).map(({ metadata }) => metadata.name);
  return {
    cordoned: where(({ spec }) => spec?.unschedulable),
    granted: where(({ metadata }) => metadata.annotations?.[REBOOT_ANNOTATIONS.granted]),
  };
}

const only = (...names: string[]): object => ({ cordoned: names, granted: names });
const nodeNamed = (name: string): Promise<Node> => api.admin.request<Node>("GET", `${NODES}/${name}`);
const waiting = async (): Promise<string[]> => waitingReboots(await api.admin.list<Node>(NODES));
const lockIsFree = async (): Promise<void> => (await controllers.takeLock()).release();

test("nodes with an update reboot one at a time, and only while every node is Ready", async () => {
  for (const name of ["a", "b"]) await node(name).then(() => ask(name));
  await report("c3", "first", false);
  expect(await round()).toEqual(only());
  expect(await waiting()).toContain("a: its reboot for an OS update waits: c3 is not Ready.");

  await report("c3", "first", true);
  expect(await round()).toEqual(only("a"));
  await report("a", "second", false);
  expect(await round()).toEqual(only("a"));
  await report("a", "second", true);
  expect(await round()).toEqual(only("b"));
  await api.admin.delete(`${NODES}/b`);
  expect(await round()).toEqual(only());
  await lockIsFree();
});

test("a controller's reboot passes on etcd's lead, and holds the lock against apply until it is back", async () => {
  await ask("c1");
  expect(await round()).toEqual(only("c1"));
  expect(controllers.leader).not.toBe("c1");
  for (const unreached of controllers.machines) {
    const reached = controllers.machines.filter((machine) => machine !== unreached);
    await expect(controllers.takeLock(reached)).rejects.toThrow("`OS reboot of c1`");
  }
  await uncordonNode(api.admin, "c1");
  expect(await round()).toEqual(only("c1"));
  await report("c1", "second", true);
  expect(await round()).toEqual(only());
  await lockIsFree();
});

test("no reboot is granted while apply holds the lock, even by a controller that apply did not reach", async () => {
  const lock = await controllers.takeLock(controllers.machines.slice(1));
  await ask("c1");
  for (const _ of CONTROLLERS) expect((await round()).granted).toEqual([]);
  await lock.confirm();
  await lock.release();
  expect(await round()).toEqual(only("c1"));
});

test("once the lock is broken, the gate stops no other controller until the leave has been taken back", async () => {
  await ask("c1");
  await round();
  for (const name of CONTROLLERS) {
    controllers.run(name, breakLockScript(parseLockRecord(controllers.run(name, `cat ${LOCK_PATH}`), 0) as LockRecord));
  }
  const lock = await controllers.takeLock();
  const gate = () => safetyProblem(controllers.plane, controllers.machines[1] as Machine, { stopsEtcd: true });
  expect(await gate()).toContain("c1 is about to reboot");
  expect((await round()).granted).toEqual([]);
  expect(await gate()).toBeUndefined();
  await lock.release();
});

test("a controller does not reboot while another's etcd member is sick, and loses its leave if one falls sick", async () => {
  await ask("c1");
  controllers.sick.add("c2");
  expect(await round()).toEqual(only());
  expect(await waiting()).toEqual([expect.stringContaining("only 1 of etcd's 3 members would be healthy")]);
  controllers.sick.clear();
  controllers.laterMs += 61 * MINUTE_MS;
  expect(await round()).toEqual(only("c1"));
  controllers.sick.add("c3");
  expect(await round()).toEqual({ cordoned: ["c1"], granted: [] });
  await expect(controllers.takeLock()).rejects.toMatchObject({ code: "lock.held" });
});

test("a node that does not come back frees the lock for its replacement, and stops other reboots", async () => {
  for (const name of ["a", "b"]) await node(name).then(() => ask(name));
  await round();
  await report("a", "first", false);
  for (const minutes of [16, 3]) {
    controllers.laterMs += minutes * MINUTE_MS;
    expect(await round()).toEqual({ cordoned: ["a"], granted: [] });
  }
  await lockIsFree();
  await report("a", "second", true);
  await round();
  expect(await round()).toEqual(only("b"));
});

test("a bare pod or a budget holds its node back, with no cordon or lock left, and the next goes first", async () => {
  for (const name of ["a", "b", "d"]) await node(name).then(() => ask(name));
  await pod("bare", "a", {});
  await pod("db", "b", { ...OWNED, labels: { app: "db" } });
  const budget = objectPath(await api.admin.apply(stubbornBudget("db")));
  const status = {
    observedGeneration: 1,
    disruptionsAllowed: 0,
    currentHealthy: 1,
    desiredHealthy: 1,
    expectedPods: 1,
  };
  await api.admin.mergePatch(`${budget}/status`, { status });
  expect(await round()).toEqual(only());
  await lockIsFree();
  expect(await waiting()).toEqual([
    expect.stringMatching(/^a: .*default\/bare/),
    expect.stringMatching(/^b: .*budget db/),
  ]);
  expect(await round()).toEqual(only("d"));
});

test("by default a node reboots only if the cluster can spare it, or a person accepts the outage", async () => {
  const ifSpared = { [REBOOT_ANNOTATIONS.ifSpared]: "true" };
  controllers = new RebootControllers(agent, ["c1", "c2"]);
  await node("a");
  await pod("db-0", "a", OWNED);
  for (const name of ["a", "c1"]) await ask(name, ifSpared);
  expect(await round()).toEqual(only());
  expect(await waiting()).toEqual([
    expect.stringMatching(/^a: .*default\/db-0 would be down/),
    expect.stringMatching(/^c1: .*the API would be down/),
  ]);
  await pod("db-1", "c3", OWNED);
  expect(await round()).toEqual(only("a"));
  await report("a", "second", true);
  await ask("c1", { [REBOOT_ANNOTATIONS.anyway]: "true" });
  expect(await round()).toEqual(only("c1"));
});

test("a node asks with its kubelet's certificate, before and after that is rotated, and hears when it may reboot", async () => {
  await node("own");
  await report("own", readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim(), true);
  const put = (path: string, text: string): void => {
    mkdirSync(dirname(api.directory + path), { recursive: true });
    writeFileSync(api.directory + path, text);
  };
  const { cert, key } = (await api.identity("system:node:own", "system:nodes")).pair;
  put(KUBELET_SEED.cert, cert);
  put(KUBELET_SEED.key, key.reveal());
  put(PATHS.ca, readFileSync(api.caPath, "utf8"));
  put(`${PATHS.units}/kubelet.service`, "  --hostname-override=own \\\n");
  const script = textOfResource(updatesConfig(osOf({})).storage?.files?.[0]?.contents)
    .replace(/\/(?:etc|var)\//g, `${api.directory}$&`)
    .replace(BALANCER_URL, `https://127.0.0.1:${api.port}`);
  const request = "POST /v1/pre-reboot HTTP/1.1\r\ncontent-length: 2\r\n\r\n{}";
  const run = (...args: string[]) => new Command(["sh", "-c", script, "script", ...args], { stdin: request }).result;

  expect((await run()).code).toBe(1);
  expect((await run("fleetlock")).stdout).toMatch(/^HTTP\/1.1 423 /);
  expect((await nodeNamed("own")).metadata.annotations).toHaveProperty([REBOOT_ANNOTATIONS.ifSpared]);
  expect(await round()).toEqual(only("own"));
  expect((await run()).code).toBe(0);
  rmSync(api.directory + KUBELET_SEED.key);
  put(`${PATHS.kubelet}/pki/kubelet-client-current.pem`, `${cert}\n${key.reveal()}`);
  expect((await run("fleetlock")).stdout).toMatch(/^HTTP\/1.1 200 /);
});
