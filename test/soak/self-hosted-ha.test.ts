import { beforeAll, expect, test } from "vitest";
import { forSuite, Project } from "../harness/index.ts";
import { recoverFromPowerCut } from "../harness/recovery.ts";
import { awaitRunBy, controllersIn, expectNewDeployment, expectRunBy, system } from "../harness/self-hosted.ts";

const NAMES = ["c1", "c2", "c3"];
const project = forSuite(new Project(controllersIn("selfHosted", NAMES)));

beforeAll(async () => {
  await project.apply();
});

test("three controllers pivot, and none runs a static pod of the control plane", async () => {
  for (const name of NAMES) await expectRunBy(project, name, "hosted");
  const budgets = await system(project, "get", "pdb/kube-apiserver", "-o", "jsonpath={.spec.minAvailable}");
  expect(budgets).toBe("2");
});

test.each([1, 2, 3, 4, 5])("the cluster returns by itself from power cut %i", async (cut) => {
  await recoverFromPowerCut(project, NAMES);
  for (const name of NAMES) await awaitRunBy(project, name, "hosted");
  await expectNewDeployment(project, `after-${cut}`);
});

test("three controllers pivot back", async () => {
  project.write(controllersIn("static", NAMES));
  await project.apply();
  for (const name of NAMES) await expectRunBy(project, name, "static");
});
