import "../harness/simulation/seams.ts";
import { expect, test } from "vitest";
import { Simulation } from "../harness/simulation/index.ts";

test("preparing an upgrade of two hops begins none, and changes no setting", async () => {
  const cluster = await Simulation.installed("c1 w1");
  const machineDefaults = { files: [{ path: "/etc/own", content: "text" }], hooks: { before: "true" } };
  cluster.edit("c1 w1", { version: "1.34.3", machineDefaults });
  await cluster.apply({ prepareOnly: true });
  expect(cluster.stepsRun).toContain("programs:w1");
  expect(cluster.stepsRun.filter((id) => !/^(record|state|programs|images):/.test(id))).toEqual([]);

  await cluster.apply({ only: "w1" });
  expect(cluster.machine("w1").running.kubelet?.kubernetes).toBe("1.32.3");
  await cluster.apply();
  await cluster.expectConverged();
});
