import "../harness/simulation/seams.ts";
import { expect, test } from "vitest";
import type { LoadedCluster } from "../../src/config/loaded.ts";
import { removeMachine } from "../../src/operations/machine.ts";
import { recoverControlPlane } from "../../src/operations/self-hosting/recover.ts";
import type { Drivers } from "../../src/operations/session/types.ts";
import { Simulation } from "../harness/simulation/index.ts";

test("the last etcd machine that the API servers know is not removed until an apply has given them the others", async () => {
  const cluster = await Simulation.installed("c1 e1");
  cluster.edit("c1 e1 e2");
  const warnings: string[] = [];
  await cluster.apply({ only: "e2", confirm: (plan) => warnings.push(...plan.warnings) > 0 });
  expect(warnings).toEqual([expect.stringContaining("use e2 only after a plain `bootkeel apply`")]);

  await expect(removeMachine(cluster.loaded, "e1")).rejects.toMatchObject({ code: "machine.last-known" });
  expect(cluster.world.members).toHaveLength(2);
  await cluster.apply();
  await removeMachine(cluster.loaded, "e1");
  cluster.edit("c1 e2");
  await cluster.apply();
  await cluster.expectConverged();
});

test("a controller that is added alone starts keepalived only once the others send it their adverts", async () => {
  const keys = { controlPlane: { vip: "192.0.2.100" } };
  const cluster = await Simulation.installed("c1 c2", keys);
  cluster.edit("c1 c2 c3", keys);
  await cluster.apply({ only: "c3" });
  const order = cluster.stepsRun.filter((id) => /^(vip-peers|loops)/.test(id));
  expect(order).toEqual(["vip-peers:c1", "vip-peers:c2", "loops:c3"]);
  expect((await cluster.plan()).steps.filter(({ summary }) => summary.includes("keepalived"))).toEqual([]);
});

test("the others send a controller that leaves their adverts until it has gone", async () => {
  // With no backups, whose copy of the cluster file changes too, only keepalived has anything to write.
  const keys = { controlPlane: { vip: "192.0.2.100" }, backup: false };
  const cluster = await Simulation.installed("c1 c2 c3", keys);
  cluster.edit("c1 c2", keys);
  await cluster.apply();
  const order = cluster.stepsRun.filter((id) => /^(vip-peers|loops|remove):/.test(id));
  expect(order).toEqual(["remove:c3", "vip-peers:c1", "vip-peers:c2"]);
  await cluster.expectConverged();
});

test("a recovery, which reads no addon, leaves addons' images pinned", async () => {
  const cluster = await Simulation.installed("c1");
  const { disk } = cluster.machine("c1");
  disk.images = [...disk.images, "example.test/addon:1"];
  await recoverControlPlane(cluster.loaded, { from: "state" });
  expect(cluster.stepsRun).not.toContain("tidy:c1");
  await cluster.apply();
  expect(cluster.stepsRun).toContain("tidy:c1");
});

test("an upgrade cordons a worker that does not answer", async () => {
  const cluster = await Simulation.installed("c1 w1");
  cluster.powerOff("w1");
  cluster.edit("c1 w1", { version: "1.33.4" });
  const { steps, warnings } = await cluster.plan();
  expect(warnings).toEqual(["w1 is left alone: it does not answer."]);
  expect(steps.filter(({ machine }) => machine === "w1").map(({ action }) => action.kind)).toEqual(["cordon"]);
});

test("after a kill anywhere in the apply that adds an etcd machine, another lets the old one be removed", async () => {
  const cluster = await Simulation.installed("c1 e1");
  cluster.edit("c1 e1 e2");
  const finish = async (): Promise<void> => {
    await cluster.apply();
    await cluster.expectConverged();
    await removeMachine(cluster.loaded, "e1");
  };
  expect(await cluster.killEverywhere(() => cluster.apply(), finish)).toBeGreaterThan(10);
});

test("an apply waits while faults grow fewer, and names those that stay", async () => {
  const cluster = await Simulation.installed("c1", { rollout: { patience: "30s" } });
  const { drivers } = cluster.loaded as LoadedCluster & { drivers: Drivers };
  const events: string[] = [];
  const applyWith = (faultsAt: (look: number) => number): Promise<void> => {
    let look = 0;
    const fault = { machine: "c1", problem: "it is ill" };
    Object.assign(drivers, { examine: async () => ({ findings: Array(faultsAt(look++)).fill(fault) }) });
    return cluster.apply({
      onEvent: (event) => void ("id" in event && event.id === "health" && events.push(event.type)),
    });
  };
  await applyWith(() => 0);
  expect(events).toEqual([]);
  // All of this takes far longer than the patience, and no one fault does.
  await applyWith((look) => 20 - Math.floor(look / 10));
  expect([...new Set(events.splice(0))]).toEqual(["started", "progress", "finished"]);
  const unhealthy = { code: "cluster.unhealthy", evidence: [expect.stringContaining("it is ill")] };
  await expect(applyWith(() => 1)).rejects.toMatchObject(unhealthy);
  expect(events.at(-1)).toBe("failed");
});
