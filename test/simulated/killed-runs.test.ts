import "../harness/simulation/seams.ts";
import { describe, expect, test } from "vitest";
import { replaceMachine } from "../../src/operations/machine.ts";
import { Simulation } from "../harness/simulation/index.ts";

describe("after a kill before, within or after any step, the next run finishes", { timeout: 300_000 }, () => {
  function killsOfApply(cluster: Simulation): Promise<number> {
    const apply = (): Promise<void> => cluster.apply();
    return cluster.killEverywhere(apply, () => apply().then(() => cluster.expectConverged()));
  }

  test("an install", async () => {
    expect(await killsOfApply(new Simulation("c1 c2 c3 w1"))).toBeGreaterThan(30);
  });

  test("a scale-up", async () => {
    const cluster = await Simulation.installed("c1");
    cluster.edit("c1 c2 c3 w1");
    expect(await killsOfApply(cluster)).toBeGreaterThan(30);
  });

  test("a scale-down", async () => {
    const cluster = await Simulation.installed("c1 c2 c3 w1");
    cluster.edit("c1");
    expect(await killsOfApply(cluster)).toBeGreaterThan(15);
  });

  test("an upgrade", async () => {
    const cluster = await Simulation.installed("c1 c2 c3 w1");
    cluster.edit("c1 c2 c3 w1", { version: "1.33.4" });
    expect(await killsOfApply(cluster)).toBeGreaterThan(30);
  });

  test("an upgrade of one controller by two minor versions", async () => {
    const cluster = await Simulation.installed("c1 w1");
    cluster.edit("c1 w1", { version: "1.34.3" });
    expect(await killsOfApply(cluster)).toBeGreaterThan(30);
  });

  test("a dead controller's replacement", async () => {
    const cluster = await Simulation.installed("c1 c2 c3");
    cluster.reinstall("c2");
    const replace = (): Promise<unknown> => replaceMachine(cluster.loaded, "c2");
    expect(
      await cluster.killEverywhere(replace, () => replace().then(() => cluster.expectConverged())),
    ).toBeGreaterThan(15);
  });
});
