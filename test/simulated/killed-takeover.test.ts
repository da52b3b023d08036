import "../harness/simulation/seams.ts";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { writeBackup } from "../../src/backup/archive.ts";
import type { JsonObject } from "../../src/base/json.ts";
import { RETIRED_OBJECTS } from "../../src/engine/adopt/kubeadm-objects.ts";
import { objectPath } from "../../src/kube/paths.ts";
import { undoAdoption } from "../../src/operations/adopt/undo.ts";
import { apply } from "../../src/operations/apply.ts";
import { restoreBackup } from "../../src/operations/backup/restore.ts";
import { removeMachine } from "../../src/operations/machine.ts";
import { rotate } from "../../src/operations/rotate/index.ts";
import { ADOPTED, Simulation } from "../harness/simulation/index.ts";
import { KUBEADM_OBJECTS } from "../harness/simulation/kubeadm.ts";
import { stage } from "../harness/simulation/stage.ts";
import { keysInUse } from "../harness/simulation/workload.ts";

const FIVE = "c1 c2 c3 w1 w2";
const OWN_KEY = [{ aescbc: { keys: [{ name: "theirs", secret: "c2VjcmV0" }] } }];

const undo = ({ loaded }: Simulation): Promise<{ changed: boolean }> => undoAdoption(loaded);

async function expectTaken(cluster: Simulation): Promise<void> {
  await cluster.expectConverged();
  const { world } = cluster;
  const { pki, record } = await cluster.openState();
  const own = [pki?.encryption.current.name];
  expect(record.adoption?.stage ?? "done").toBe("done");
  expect(keysInUse(world)).toEqual(own);
  for (const { running, kubeadm } of Object.values(world.machines).filter(({ up }) => up)) {
    expect(running["kube-apiserver"]?.encryptionKeys ?? own).toEqual(own);
    expect(kubeadm?.hasProxy).toBe(false);
  }
  expect(RETIRED_OBJECTS.map(objectPath).filter((path) => path in world.objects)).toEqual([]);
}

async function expectGivenBack(cluster: Simulation): Promise<void> {
  const { machines, objects } = cluster.world;
  expect(keysInUse(cluster.world)).toEqual(cluster.machine("c1").kubeadm?.processes.kubelet?.encryptionKeys);
  for (const { running, disk, kubeadm } of Object.values(machines)) {
    const { containerd: _, ...processes } = running;
    expect([disk.record, kubeadm?.hasProxy, processes]).toEqual([undefined, true, kubeadm?.processes]);
  }
  const left = Object.entries(objects).filter(([path]) => !/\/(nodes|default)\/|extension-apiserver/.test(path));
  expect(Object.fromEntries(left.map(([path, { status: _, ...object }]) => [path, object]))).toEqual(
    Object.fromEntries(KUBEADM_OBJECTS.map((object) => [objectPath(object), object])),
  );
  expect((await cluster.openState()).record.adoption?.stage).toBe("machines");
}

/** Ends the run at the first moment whose label matches. */
async function cutShort(at: RegExp, run: () => Promise<unknown>): Promise<void> {
  const { moment } = stage;
  let isOver = false;
  stage.moment = (label) => {
    isOver ||= at.test(label);
    if (isOver) throw new Error("cut short");
    moment(label);
  };
  await expect(run()).rejects.toThrow("cut short");
  stage.moment = moment;
}

async function expectRefused(cluster: Simulation, code: string, run: () => Promise<unknown>): Promise<Error> {
  const before = JSON.stringify([cluster.world, cluster.state]);
  const error = await run().catch((cause: unknown) => cause);
  expect(error).toMatchObject({ code });
  expect(JSON.stringify([cluster.world, cluster.state]) === before).toBe(true);
  return error as Error;
}

// The simulation fails a run at any moment when etcd has no quorum, no API server serves, one cannot open a Secret
// that another may have stored, or Bootkeel's components call one of kubeadm's. The kills are a sample, and the
// next run goes each way in turn. With a stride of 1 the file takes minutes.
describe.each([
  { names: "c1", providers: OWN_KEY, stride: 7 },
  { names: FIVE, providers: undefined, stride: 23 },
])("with $names, a run that is killed can be finished or turned round", ({ names, providers, stride }) => {
  test.each(["apply", "undo"])("%s", async (killed) => {
    const cluster = await Simulation.adopted(names, providers);
    const take = (): Promise<void> => cluster.apply().then(() => expectTaken(cluster));
    const giveBack = (): Promise<void> => undo(cluster).then(() => expectGivenBack(cluster));
    if (killed === "undo") await cluster.apply();
    let turn = 0;
    const next = (): Promise<void> => (turn++ % 2 === 0 ? take() : giveBack());
    expect(await cluster.killEverywhere(killed === "undo" ? giveBack : take, next, /./, stride)).toBeGreaterThan(30);
  });
});

test("a takeover begins with a backup, an undo can be repeated, and the cluster can be taken over again", async () => {
  const cluster = await Simulation.adopted("c1 w1");
  const [first, shown] = [await cluster.plan(), cluster.state];
  expect([first.steps[0]?.id, first.later.length, cluster.state]).toEqual(["backup", 2, shown]);
  // The state is committed, and kubeadm's objects may hold passwords.
  expect(cluster.state).not.toContain("kubelet-config");
  await cluster.apply();
  expect(cluster.stepsRun[0]).toBe("backup");
  expect([await undo(cluster), await undo(cluster)]).toEqual([{ changed: true }, { changed: false }]);
  await expectGivenBack(cluster);
  await cluster.apply();
  await expectTaken(cluster);
});

test("a takeover goes on if the only etcd member comes back while the cluster is being looked at", async () => {
  const cluster = await Simulation.adopted("c1");
  await cutShort(/has stopped etcd/, () => cluster.apply());
  await cluster.apply();
  await expectTaken(cluster);
});

test.each(["c1 kube-apiserver", "c1 kubelet", "w1 kubelet"])("undo gets past a dead %s", async (what) => {
  const [name = "", component] = what.split(" ") as [string, "kubelet" | "kube-apiserver"];
  const cluster = await Simulation.adopted("c1 w1");
  await cutShort(/^before dns/, () => cluster.apply());
  delete cluster.machine(name).running[component];
  delete cluster.machine(name).installed[component];
  await undo(cluster);
  await expectGivenBack(cluster);
});

describe("a refusal changes nothing", () => {
  test("if the cluster is not as `adopt` read it", async () => {
    const cluster = await Simulation.adopted("c1 w1");
    const read = JSON.stringify(cluster.world);
    const corefile = "/api/v1/namespaces/kube-system/configmaps/coredns";
    const changes: [code: string, change: () => unknown][] = [
      ["adopt.changed", () => Object.assign(cluster.machine("w1").kubeadm ?? {}, { digest: "edited" })],
      ["adopt.changed", () => Object.assign(cluster.world.objects[corefile] ?? {}, { data: { by: "hand" } })],
      ["adopt.changed", () => (cluster.world.objects["/api/v1/nodes/w9"] = { metadata: { name: "w9" } })],
      ["adopt.changed", () => cluster.world.members.push({ id: "9", peerURL: "other", name: "", isLearner: true })],
      ["adopt.machine-down", () => cluster.powerOff("w1")],
      ["api.unreachable", () => (cluster.machine("c1").running = cluster.machine("c1").installed = {})],
    ];
    for (const [code, change] of changes) {
      stage.world = JSON.parse(read);
      change();
      await expectRefused(cluster, code, () => cluster.apply());
    }
  });

  test("if other work is asked for midway", async () => {
    const cluster = await Simulation.adopted("c1 w1");
    await cutShort(/^before secrets/, () => cluster.apply());
    await expectRefused(cluster, "adopt.unfinished", () => cluster.apply({ only: "w1" }));
    await expectRefused(cluster, "adopt.unfinished", () => cluster.apply({ prepareOnly: true }));
    await expectRefused(cluster, "adopt.unfinished", () => rotate(cluster.loaded, { what: "all" }));
    const files: [names: string, keys: JsonObject][] = [
      ["c1", {}],
      ["c1 w1 w2", {}],
      ["c1 w1", { version: "1.33.4" }],
      ["c1 w1", { controlPlane: { vip: "192.0.2.5" } }],
      ["c1 w1", { controlPlane: { mode: "selfHosted" } }],
      ["c1 w1", { machineDefaults: {} }],
    ];
    for (const [names, keys] of files) {
      cluster.edit(names, { ...ADOPTED, ...keys });
      await expectRefused(cluster, "adopt.other-work", () => cluster.apply());
      await expectRefused(cluster, "adopt.other-work", () => undo(cluster));
    }
  });
});

test("a controller that is lost midway can be removed, and the takeover then ends", async () => {
  const cluster = await Simulation.adopted("c1 c2 c3");
  await cutShort(/^before roll-etcd:c2/, () => cluster.apply());
  cluster.reinstall("c3");
  // The state folder now holds keys that the cluster needs, so the advice must not be to start afresh.
  const refusal = await expectRefused(cluster, "adopt.changed", () => cluster.apply());
  expect(refusal).toMatchObject({ fix: expect.not.stringContaining("state folder") });
  await expectRefused(cluster, "adopt.no-way-back", () => undo(cluster));
  cluster.powerOff("c3");
  await removeMachine(cluster.loaded, "c3");
  cluster.edit("c1 c2", ADOPTED);
  await cluster.apply();
  await expectTaken(cluster);
});

/** A backup of the cluster as it is, whose snapshot is the API's objects. */
async function backUp(cluster: Simulation, name: string): Promise<() => Promise<unknown>> {
  const state = await cluster.openState();
  const [path, snapshot] = [join(state.directory, name), join(state.directory, "snapshot")];
  writeFileSync(snapshot, JSON.stringify(cluster.world.objects));
  const { clusterId, recipients } = state;
  const rest = { state: state.exportCopy(), takenAt: new Date().toISOString(), clusterFile: "", lock: "" };
  await writeBackup(path, { cluster: "test", clusterId, ...rest }, snapshot, recipients);
  return () => restoreBackup(cluster.loaded, path);
}

test.each(["an upgrade", "a rotation"])("%s ends the way back, but not the first backup's use", async (what) => {
  const cluster = await Simulation.adopted("c1", OWN_KEY);
  const restore = await backUp(cluster, "before");
  await cluster.apply();
  if (what === "a rotation") await rotate(cluster.loaded, { what: "encryption" });
  else await apply(cluster.edit("c1", { ...ADOPTED, version: "1.32.4" }));
  const expectEnded = async (): Promise<void> => {
    const { pki, record } = await cluster.openState();
    expect([record.adoption, pki?.former, cluster.machine("c1").kubeadm?.hasCopy]).toEqual([
      undefined,
      undefined,
      false,
    ]);
    await expectRefused(cluster, "adopt.no-way-back", () => undo(cluster));
    await expectTaken(cluster);
  };
  await expectEnded();
  await restore();
  await expectEnded();
});

describe("a restore leaves every Secret readable", () => {
  test("of the backup from before the takeover, and it can then be undone", async () => {
    const cluster = await Simulation.adopted("c1 w1");
    const restore = await backUp(cluster, "before");
    await cluster.apply();
    await restore();
    await expectTaken(cluster);
    await undo(cluster);
    await expectGivenBack(cluster);
    await expectRefused(cluster, "adopt.unfinished", restore);
  });

  test("with a worker down, and a VIP that came since", async () => {
    const cluster = await Simulation.adopted("c1 w1");
    const restore = await backUp(cluster, "before");
    await cluster.apply();
    cluster.edit("c1 w1", { ...ADOPTED, controlPlane: { vip: "192.0.2.5" } });
    cluster.powerOff("w1");
    await restore();
    cluster.powerOn("w1");
    await cluster.apply();
    await expectTaken(cluster);
  });

  test("if it fails before it has replaced any data, whichever way the cluster then goes", async () => {
    const cluster = await Simulation.adopted("c1");
    const restorePlain = await backUp(cluster, "before");
    await cluster.apply();
    const restoreEncrypted = await backUp(cluster, "after");
    await cutShort(/^before stage/, restorePlain);
    // By then Secrets are in plain text, and the API server is kubeadm's.
    await cutShort(/^before prune/, () => undo(cluster));
    expect(keysInUse(cluster.world)).toEqual(["identity"]);
    await cutShort(/^before stage/, restoreEncrypted);
    await cluster.apply();
    await expectTaken(cluster);
  });
});
