import "../harness/simulation/seams.ts";
import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { destroy } from "../../src/operations/destroy/index.ts";
import { Simulation } from "../harness/simulation/index.ts";

async function expectRefused(cluster: Simulation, code: string): Promise<void> {
  const { state } = cluster;
  await expect(destroy(cluster.loaded)).rejects.toMatchObject({ code });
  expect(cluster.state).toBe(state);
  expect(cluster.machine("c1").running.etcd).toBeDefined();
}

test("protection holds for a file that does not mention it, until one says false", async () => {
  const cluster = await Simulation.installed("c1", { deletionProtection: true });
  await expectRefused(cluster, "destroy.protected");
  cluster.edit("c1");
  await expectRefused(cluster, "destroy.protected");
  await cluster.apply();
  await expectRefused(cluster, "destroy.protected");
  cluster.edit("c1", { deletionProtection: false });
  expect(await destroy(cluster.loaded)).toEqual({ machines: ["c1"] });
});

test("a file of the same name destroys nothing if it has other machines, or another platform", async () => {
  const cluster = await Simulation.installed("c1");
  cluster.edit("c2");
  await expectRefused(cluster, "destroy.other-file");
  cluster.edit("c1", { platform: { type: "sandbox", sandbox: { subnets: ["192.0.2.0/24"] } } });
  await expectRefused(cluster, "destroy.other-file");
});

test("a signal that is already aborted stops it", async () => {
  const cluster = await Simulation.installed("c1");
  await expect(destroy(cluster.loaded, { signal: AbortSignal.abort() })).rejects.toThrow();
  expect(cluster.machine("c1").running.etcd).toBeDefined();
});

test("backups in the state folder stay, and it says so", async () => {
  const cluster = await Simulation.installed("c1");
  const backups = join((await cluster.openState()).directory, "backups");
  mkdirSync(backups);
  const events: unknown[] = [];
  await destroy(cluster.loaded, { onEvent: (event) => void events.push(event) });
  expect(existsSync(backups)).toBe(true);
  expect(events).toContainEqual(expect.objectContaining({ message: `The backups in ${backups} are kept.` }));
});
