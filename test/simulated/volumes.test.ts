import "../harness/simulation/seams.ts";
import { expect, test, vi } from "vitest";
import { volumeFor } from "../../src/agent/addons/volume-objects.ts";
import type { Node } from "../../src/kube/types.ts";
import { destroy } from "../../src/operations/destroy/index.ts";
import { removeMachine, replaceMachine } from "../../src/operations/machine.ts";
import { withSession } from "../../src/operations/session/open.ts";
import { guardVolumes } from "../../src/operations/volumes/guard.ts";
import { guardReinstall, guardRestore } from "../../src/operations/volumes/restore.ts";
import { SimulatedApi } from "../harness/simulation/api.ts";
import { Simulation } from "../harness/simulation/index.ts";

const CLAIMS = "/api/v1/namespaces/shop/persistentvolumeclaims";

function bind({ world }: Simulation, name: string, node: string): void {
  const volumeName = `pvc-${name}`;
  const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } }, volumeName };
  const claim = { metadata: { name, namespace: "shop", uid: name }, spec };
  const volume = volumeFor(claim, { name: volumeName, node, directory: "/volumes" }, node, "Delete");
  world.objects[`${CLAIMS}/${name}`] = claim;
  world.objects[`/api/v1/persistentvolumes/${volumeName}`] = { ...volume, status: { phase: "Bound" } };
}

function isTainted({ world }: Simulation): boolean {
  return Boolean((world.objects["/api/v1/nodes/c1"] as Node).spec?.taints?.length);
}

test("a machine goes only when each claim on it is named, and those then start again", async () => {
  const cluster = await Simulation.installed("c1 w1 w2");
  for (const [name, node] of Object.entries({ a: "w1", b: "w1", c: "w2" })) bind(cluster, name, node);
  const refusal = { code: "volumes.would-be-lost", message: "this would lose the data of shop/b" };
  const some = { allowVolumeLoss: ["shop/a"] };
  await expect(removeMachine(cluster.loaded, "w1", some)).rejects.toMatchObject(refusal);
  await expect(replaceMachine(cluster.loaded, "w1", some)).rejects.toMatchObject(refusal);
  cluster.edit("c1 w2");
  expect((await cluster.plan()).lostClaims).toEqual(["shop/a", "shop/b"]);
  await expect(cluster.apply(some)).rejects.toMatchObject(refusal);
  await expect(cluster.apply({ ...some, allowRemove: [] })).rejects.toMatchObject({
    code: "apply.removal-not-allowed",
    errors: [{ fix: expect.stringContaining("--allow-remove w1") }, refusal],
  });
  await expect(cluster.apply({ allowVolumeLoss: ["shop"] })).rejects.toMatchObject({ code: "usage.invalid" });
  expect(cluster.stepsRun).toEqual([]);

  await cluster.apply({ allowVolumeLoss: ["shop/a", "shop/b"] });
  await cluster.expectConverged();
  expect(cluster.world.objects[`${CLAIMS}/a`]).not.toHaveProperty("spec.volumeName");
  expect(cluster.world.objects[`${CLAIMS}/c`]).toHaveProperty("spec.volumeName");
});

test("a claim comes back although the run was cut off between deleting it and making it again", async () => {
  const cluster = await Simulation.installed("c1 w1 w2");
  bind(cluster, "a", "w1");
  cluster.edit("c1 w2");
  const { objects } = cluster.world;
  const { request } = SimulatedApi.prototype;
  const cut = vi.spyOn(SimulatedApi.prototype, "request").mockImplementation(function (this: SimulatedApi, ...call) {
    return call[0] === "POST" && call[1] === CLAIMS ? Promise.reject(new Error("cut off")) : request.apply(this, call);
  });
  await expect(cluster.apply({ allowVolumeLoss: ["shop/a"] })).rejects.toThrow("cut off");
  cut.mockRestore();
  expect(objects[`${CLAIMS}/a`]).toBeUndefined();
  Object.assign(objects["/api/v1/persistentvolumes/pvc-a"] ?? {}, { status: { phase: "Released" } });

  await cluster.apply({ allowVolumeLoss: ["shop/a"] });
  expect(objects[`${CLAIMS}/a`]).toMatchObject({ spec: { resources: { requests: { storage: "1Gi" } } } });
  expect(objects["/api/v1/persistentvolumes/pvc-a"]).toBeUndefined();
});

test("a claim that is bound after the plan was agreed to stops the removal", async () => {
  const cluster = await Simulation.installed("c1 w1 w2");
  const confirm = (): boolean => {
    bind(cluster, "late", "w1");
    return true;
  };
  await expect(removeMachine(cluster.loaded, "w1", { confirm })).rejects.toMatchObject({
    code: "volumes.would-be-lost",
  });
  expect(cluster.machine("w1").running.kubelet).toBeDefined();
});

test("a run that must first bring the API back still loses no volume", async () => {
  const cluster = await Simulation.installed("c1 w1 w2");
  bind(cluster, "a", "w1");
  delete cluster.machine("c1").running["kube-apiserver"];
  cluster.edit("c1 w2");
  expect((await cluster.plan()).warnings).toContain("w1 goes only once the API can say which volumes are on it.");
  await expect(cluster.apply()).rejects.toMatchObject({ code: "volumes.would-be-lost" });
  expect(cluster.machine("w1").running.kubelet).toBeDefined();
});

test("a reinstall and a restore ask for the same names", async () => {
  const cluster = await Simulation.installed("c1 w1");
  bind(cluster, "a", "w1");
  await withSession(cluster.loaded, {}, {}, async (opened) => {
    const session = { ...opened, platform: { ...opened.platform, ownsMachines: true } };
    const refusal = { code: "volumes.would-be-lost" };
    await expect(guardReinstall(session, "w1")).rejects.toMatchObject(refusal);
    await expect(guardRestore(session, session.machines)).rejects.toMatchObject(refusal);
    await guardReinstall(session, "c1");
    await guardRestore({ ...session, allowVolumeLoss: ["shop/a"] }, session.machines);
  });
});

test("no disk goes while the API cannot be asked", async () => {
  const cluster = await Simulation.installed("c1 w1");
  cluster.powerOff("c1");
  const guarded = withSession(cluster.loaded, {}, {}, (session) => guardVolumes(session, ["w1"]));
  await expect(guarded).rejects.toMatchObject({ code: "volumes.unknown" });
});

test("with the API down, a reinstall asks the disk itself", async () => {
  const cluster = await Simulation.installed("c1 w1");
  cluster.edit("c1 w1", { addons: { storage: true } });
  cluster.powerOff("c1");
  await withSession(cluster.loaded, {}, {}, async (session) => {
    const listing = (stdout: string): void =>
      void vi.spyOn(session.connections, "host").mockReturnValue({ run: async () => ({ stdout }) } as never);
    listing("/volumes/pvc-a\n");
    const refusal = { code: "volumes.unknown", evidence: ["/volumes/pvc-a"] };
    await expect(guardReinstall(session, "w1")).rejects.toMatchObject(refusal);
    listing("");
    await guardReinstall(session, "w1");
  });
});

test("destroy names the claims, and what stays on machines that it did not make", async () => {
  const cluster = await Simulation.installed("c1");
  bind(cluster, "a", "c1");
  const shown: string[] = [];
  await destroy(cluster.loaded, { confirm: (_, data) => shown.push(...data) > 0 });
  expect(shown).toEqual([
    "The claim shop/a on c1 is deleted, and its data stays in /volumes/pvc-a/data.",
    expect.stringMatching(/^These stay on the machines/),
  ]);
});

test("controllers that had no workers go on taking workloads, until the file says otherwise", async () => {
  const cluster = await Simulation.installed("c1");
  for (const [keys, tainted] of [
    [{}, false],
    [{ controlPlane: { schedulable: false } }, true],
    [{}, true],
    [{ controlPlane: { schedulable: true } }, false],
  ] as const) {
    cluster.edit("c1 w1", keys);
    await cluster.apply();
    await cluster.expectConverged();
    expect(isTainted(cluster)).toBe(tainted);
  }
});

test("controllers that began with a worker stay reserved while it is replaced", async () => {
  const cluster = await Simulation.installed("c1 w1");
  await replaceMachine(cluster.loaded, "w1");
  await cluster.apply();
  expect(isTainted(cluster)).toBe(true);
});
