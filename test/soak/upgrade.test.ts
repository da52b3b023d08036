import { expect, test } from "vitest";
import { forTest, Project } from "../harness/index.ts";

const at = (version: string) => ({
  kubernetes: { version },
  rollout: { patience: "45s" },
  machines: [
    { name: "c1", role: "control-plane" },
    { name: "w1", role: "worker" },
  ],
});

test("changing the version upgrades a controller and a worker, and keeps their data", async () => {
  const project = forTest(new Project(at("1.33")));
  await project.apply();
  await project.kubectl("create", "configmap", "kept", "--from-literal=word=swordfish");

  project.write(at("1.34"));
  await project.apply();

  const versions = await project.kubectl("get", "nodes", "-o", "jsonpath={.items[*].status.nodeInfo.kubeletVersion}");
  expect(versions).toMatch(/^(v1\.34\.\S+ ?){2}$/);
  expect(await project.kubectl("get", "--raw", "/version")).toContain('"v1.34.');
  expect(await project.kubectl("get", "configmap", "kept", "-o", "jsonpath={.data.word}")).toBe("swordfish");
  await project.must("plan", "--exit-code");
});
