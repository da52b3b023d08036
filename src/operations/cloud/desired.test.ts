import { expect, test } from "vitest";
import { cloudFile, modelFor } from "../../../test/harness/cloud.ts";
import { groupChanges, instanceChanges } from "./desired.ts";

test("a machine that holds the cluster stays as it was made, even once it has left the file", async () => {
  const { instances: made } = await modelFor(cloudFile("aws"));
  const larger = await modelFor(cloudFile("aws", {}, { machineDefaults: { instance: { disk: { sizeGiB: 80 } } } }));
  const desired = larger.instances.filter(({ name }) => name !== "prod-w1");
  const { instances, drifts } = instanceChanges(made, desired, ["prod-c1", "prod-w1"]);
  expect(instances.map(({ name, shape }) => `${name} ${shape.disk.sizeGiB}`)).toEqual([
    "prod-c1 40",
    "prod-c2 80",
    "prod-c3 80",
    "prod-w1 40",
  ]);
  expect([...drifts]).toMatchObject([["prod-c1", { outdated: ["disk: 40 gp3 -> 80 gp3"], atFirstBoot: false }]]);
});

test("a group is resized in place, and one of another generation stays until its successor is there", async () => {
  const { groups } = await modelFor(cloudFile("aws"));
  const smaller = groups.map((group) => ({ ...group, pool: { ...group.pool, count: 1 } }));
  expect(groupChanges(groups, smaller)).toEqual({ kept: smaller, coming: [], going: [] });
  const next = smaller.map((group) => ({ ...group, generation: "next" }));
  expect(groupChanges(groups, next)).toEqual({ kept: groups, coming: next, going: groups });
});
