import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { quietTask } from "../../src/base/events.ts";
import type { JsonObject } from "../../src/base/json.ts";
import { firstDeadWebhook } from "../../src/engine/preflight/forecast.ts";
import { newPod } from "../../src/kube/admission.ts";
import type { KubeClient } from "../../src/kube/client.ts";
import { awaitEvicted, EVICTED } from "../../src/kube/drain/evicted.ts";
import { warningsFor } from "../../src/kube/drain/forecast.ts";
import { EVICTABLE, podsToEvict } from "../../src/kube/drain/pods.ts";
import { drainNode, UNSCHEDULABLE_TAINT, uncordonNode } from "../../src/kube/drain.ts";
import type { KubeObject } from "../../src/kube/objects.ts";
import { objectPath } from "../../src/kube/paths.ts";
import type { Node, Pod } from "../../src/kube/types.ts";
import { type BareApi, startBareApi } from "../harness/bare-api.ts";
import { eventually } from "../harness/command.ts";
import { deadWebhook, stubbornBudget } from "../harness/drains.ts";

const PODS = "/api/v1/namespaces/default/pods";
const READY = { conditions: [{ type: "Ready", status: "True" }] };
const UNSCHEDULABLE = { conditions: [{ type: "PodScheduled", status: "False", reason: "Unschedulable" }] };
/** No controller manager runs here, so Nodes come with the taint that shows it has seen their cordon. */
const SEEN = { taints: [{ key: UNSCHEDULABLE_TAINT, effect: "NoSchedule" }] };
const CONTAINERS = [{ name: "c", image: "none" }];
const NO_TIME = { timeoutMs: 0, patienceMs: 0 };
let api: BareApi;
let admin: KubeClient;

beforeAll(async () => {
  api = await startBareApi({ "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition" });
  admin = api.admin;
});
afterAll(() => api?.stop());
afterEach(async () => {
  const others = ["/api/v1/nodes", "/apis/policy/v1/namespaces/default/poddisruptionbudgets"];
  for (const path of [`${PODS}?gracePeriodSeconds=0`, ...others]) await admin.delete(path);
});

async function node(name: string, spec: JsonObject = SEEN, labels: Record<string, string> = {}): Promise<void> {
  await admin.apply({ apiVersion: "v1", kind: "Node", metadata: { name, labels }, spec }, { fieldManager: "kubectl" });
  await admin.mergePatch(`/api/v1/nodes/${name}/status`, { status: READY });
}

function ownedBy(kind: string, name: string, uid = name): JsonObject {
  return { labels: { app: name }, ownerReferences: [{ apiVersion: "apps/v1", kind, name, uid, controller: true }] };
}

async function pod(
  name: string,
  nodeName: string,
  metadata = ownedBy("ReplicaSet", name),
  spec: JsonObject = {},
  status: JsonObject = { phase: "Running", ...READY },
): Promise<void> {
  const whole = { nodeName, terminationGracePeriodSeconds: 0, containers: CONTAINERS, ...spec };
  await admin.apply({
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name, namespace: "default", ...metadata },
    spec: whole,
  });
  await admin.mergePatch(`${PODS}/${name}/status`, { status });
}

/** Gives the metadata of its pods. */
async function replicaSet(name: string, replicas: number): Promise<JsonObject> {
  const labels = { app: name };
  const spec = {
    replicas,
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec: { containers: CONTAINERS } },
  };
  const made = await admin.apply<Pod>({
    apiVersion: "apps/v1",
    kind: "ReplicaSet",
    metadata: { name, namespace: "default" },
    spec,
  });
  return ownedBy("ReplicaSet", name, made.metadata.uid);
}

async function budget(name: string, disruptionsAllowed: number): Promise<void> {
  const path = objectPath(await admin.apply<KubeObject>(stubbornBudget(name)));
  const status = { observedGeneration: 1, disruptionsAllowed, currentHealthy: 1, desiredHealthy: 1, expectedPods: 1 };
  await admin.mergePatch(`${path}/status`, { status });
}

const podNames = async (): Promise<string[]> => (await admin.list<Pod>(PODS)).map(({ metadata }) => metadata.name);
const nodeNamed = (name: string): Promise<Node> => admin.request<Node>("GET", `/api/v1/nodes/${name}`);
const cordoned = async (name: string): Promise<boolean> => (await nodeNamed(name)).spec?.unschedulable === true;
const drain = (name: string, timeoutMs = 30_000): Promise<void> =>
  drainNode(admin, name, { timeoutMs, patienceMs: 0 }, quietTask);

describe("a drain", () => {
  test("that a budget blocks names it, evicts nothing and lifts its cordon; it leaves the node's own pods", async () => {
    await node("w1");
    for (const name of ["free", "db"]) await pod(name, "w1");
    await pod("elsewhere", "w2");
    await pod("mirror", "w1", { annotations: { "kubernetes.io/config.mirror": "1" } });
    await pod("daemon", "w1", ownedBy("DaemonSet", "daemon"));
    await budget("db", 0);
    await expect(drain("w1", 600)).rejects.toMatchObject({
      code: "drain.timed-out",
      evidence: [expect.stringMatching(/^default\/db: .*budget db/)],
    });
    expect(await podNames()).toContain("free");
    expect(await cordoned("w1")).toBe(false);

    await budget("db", 1);
    await drain("w1");
    expect(await podNames()).toEqual(["daemon", "elsewhere", "mirror"]);
    expect(await cordoned("w1")).toBe(true);
    await uncordonNode(admin, "w1");
    expect(await cordoned("w1")).toBe(false);
  });

  test("stops at a pod that nothing would make again, unless that has finished or may go", async () => {
    await node("w1");
    await pod("owned", "w1");
    await pod("bare", "w1", {});
    await pod("done", "w1", {}, {}, { phase: "Succeeded" });
    await expect(drain("w1")).rejects.toMatchObject({ code: "drain.unmanaged-pods", evidence: ["default/bare on w1"] });
    expect([await podNames(), await cordoned("w1")]).toEqual([["bare", "done", "owned"], false]);
    await admin.mergePatch(`${PODS}/bare`, { metadata: { annotations: { [EVICTABLE]: "true" } } });
    await drain("w1");
    expect(await podNames()).toEqual(["done"]);
  });

  test("waits for a pod to stop, unless its node has fallen silent", async () => {
    await node("w1");
    await pod("slow", "w1", undefined, { terminationGracePeriodSeconds: 30 });
    await expect(drain("w1", 0)).rejects.toThrow();
    await expect(drain("w1", 0)).rejects.toMatchObject({ evidence: ["default/slow: evicted, but still stopping"] });
    await admin.mergePatch("/api/v1/nodes/w1/status", {
      status: { conditions: [{ type: "Ready", status: "Unknown" }] },
    });
    await expect(drain("w1", 0)).resolves.toBeUndefined();
  });

  test("evicts nothing until a controller manager has seen the cordon", async () => {
    await node("w1", {});
    await pod("served", "w1");
    await expect(drain("w1")).rejects.toMatchObject({ code: "drain.no-controller-manager" });

    const said: unknown[] = [];
    const task = { ...quietTask, emit: (event: unknown) => void said.push(event) };
    const drained = drainNode(admin, "w1", { timeoutMs: 60_000, patienceMs: 60_000 }, task);
    await eventually(() => expect(said).toMatchObject([{ detail: expect.stringContaining("controller manager") }]));
    expect(await podNames()).toEqual(["served"]);
    await admin.mergePatch("/api/v1/nodes/w1", { spec: SEEN });
    await drained;
    expect(await podNames()).toEqual([]);
  });

  test("leaves someone else's cordon in place", async () => {
    await node("w1", { unschedulable: true, ...SEEN });
    await drain("w1", 0);
    await uncordonNode(admin, "w1");
    expect(await cordoned("w1")).toBe(true);
  });
});

describe("evicted pods", () => {
  async function drainedOfWeb(): Promise<JsonObject> {
    const web = await replicaSet("web", 2);
    for (const name of ["w1", "w2"]) await node(name).then(() => pod(`web-${name}`, name, web));
    await drain("w1");
    return web;
  }

  test("must run again before the next node is drained, even by another run", async () => {
    const web = await drainedOfWeb();
    await uncordonNode(admin, "w1");
    const lacking = (why: string) => ({
      code: "drain.pods-not-back",
      evidence: [expect.stringContaining(`ReplicaSet default/web has 1 of 2 pods Ready; ${why}`)],
    });
    await expect(drain("w2", 0)).rejects.toMatchObject(lacking("no new pod has been made"));
    await pod("web-new", "", web, {}, UNSCHEDULABLE);
    await expect(drain("w2", 0)).rejects.toMatchObject(lacking("web-new: Unschedulable"));
    expect([await podNames(), await cordoned("w2")]).toEqual([["web-new", "web-w2"], false]);

    await admin.delete(`${PODS}/web-new`);
    await pod("web-new", "w1", web);
    await drain("w2");
    expect(await podNames()).toEqual(["web-new"]);
    expect((await nodeNamed("w1")).metadata.annotations?.[EVICTED]).toBeUndefined();
  });

  test("are not waited for once their workload is scaled down", async () => {
    await drainedOfWeb();
    await expect(awaitEvicted(admin, "w1", NO_TIME, quietTask)).rejects.toThrow("do not run again");
    await replicaSet("web", 1);
    await expect(awaitEvicted(admin, "w1", NO_TIME, quietTask)).resolves.toBeUndefined();
  });

  test("that fit only on a node which stays out are named, and hold nothing up", async () => {
    await pod("web-new", "", await drainedOfWeb(), {}, UNSCHEDULABLE);
    const said: unknown[] = [];
    await awaitEvicted(admin, "w1", NO_TIME, { ...quietTask, emit: (event) => void said.push(event) });
    expect(said).toEqual([{ type: "warning", message: expect.stringContaining("without w1: default/web-new") }]);
  });

  test.each(["{", '{"version":1,"workloads":[null,{"ready":1}]}'])("noted as %s hold nothing up", async (note) => {
    await node("w1");
    await admin.mergePatch("/api/v1/nodes/w1", { metadata: { annotations: { [EVICTED]: note } } });
    await awaitEvicted(admin, "w1", NO_TIME, quietTask);
    expect((await nodeNamed("w1")).metadata.annotations?.[EVICTED]).toBeUndefined();
  });
});

test("a forecast names the budgets that block, the pods that have no other place, and emptyDir data", async () => {
  await node("c1", { taints: [{ key: "control", effect: "NoSchedule" }] });
  await node("w1", {}, { disk: "here" });
  const anywhere = { tolerations: [{ key: "control", operator: "Exists" }] };
  const here = { nodeSelectorTerms: [{ matchExpressions: [{ key: "disk", operator: "In", values: ["here"] }] }] };
  const volume = { capacity: { storage: "1Gi" }, accessModes: ["ReadWriteOnce"], local: { path: "/data" } };
  const spec = { ...volume, claimRef: { namespace: "default", name: "data" }, nodeAffinity: { required: here } };
  await admin.apply({ apiVersion: "v1", kind: "PersistentVolume", metadata: { name: "data" }, spec });
  await pod("cache", "w1", undefined, { ...anywhere, volumes: [{ name: "v", emptyDir: {} }] });
  await pod("db", "w1", undefined, {
    ...anywhere,
    volumes: [{ name: "v", persistentVolumeClaim: { claimName: "data" } }],
  });
  await pod("pinned", "w1", undefined, { ...anywhere, nodeSelector: { disk: "here" } });
  for (const name of ["web-1", "web-2"]) await pod(name, "w1", ownedBy("ReplicaSet", "web"));
  for (const [name, allowed] of Object.entries({ cache: 0, db: 1, idle: 0, web: 1 })) await budget(name, allowed);

  expect(await warningsFor(admin, await podsToEvict(admin, ["c1", "w1"]), {})).toEqual([
    expect.stringMatching(/default\/cache allows no disruption/),
    expect.stringMatching(/default\/web lets only 1 go/),
    expect.stringMatching(
      /own is back: default\/db on w1, default\/pinned on w1, default\/web-1 on w1, default\/web-2 on w1\.$/,
    ),
    expect.stringMatching(/emptyDir volumes: default\/cache on w1\.$/),
  ]);
  await node("w2", {});
  expect(await warningsFor(admin, await podsToEvict(admin, ["w1"]), { leaving: ["w1"] })).toContain(
    "No Node that stays can run these pods, so they stay down: default/db on w1, default/pinned on w1.",
  );
});

test("a dry run names a webhook that cannot be called, and makes no pod", async () => {
  const rehearse = () => firstDeadWebhook(admin, [newPod("new pods", "default", { spec: { containers: CONTAINERS } })]);
  await admin.apply(deadWebhook(["secrets"]));
  expect([await rehearse(), await podNames()]).toEqual([undefined, []]);
  await admin.apply(deadWebhook(["pods"]));
  await eventually(async () =>
    expect(await rehearse()).toMatchObject({
      message: "the webhook dead.example.test does not answer, and would refuse new pods",
      evidence: [expect.stringContaining('"no-such-service" not found')],
      fix: expect.stringContaining("kubectl edit validatingwebhookconfiguration dead"),
    }),
  );
  await admin.delete(objectPath(deadWebhook([])));
});
