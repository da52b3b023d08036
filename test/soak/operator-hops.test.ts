import { beforeAll, describe, expect, test, vi } from "vitest";
import type { JsonObject } from "../../src/base/json.ts";
import { eventually } from "../harness/command.ts";
import { forSuite, Project } from "../harness/index.ts";
import { awaitVersion, patchVersion, serveChannel, writeChannel } from "../harness/operator.ts";

const file = (more: JsonObject): JsonObject => ({
  kubernetes: { version: "1.32" },
  machines: [
    { name: "c1", role: "control-plane" },
    { name: "w1", role: "worker" },
    { name: "w2", role: "worker" },
  ],
  ...more,
});

describe("a cluster that is given the release operator two minor versions behind", () => {
  const project = forSuite(new Project(file({})));
  const kubelets = () =>
    eventually(() => project.kubectl("get", "nodes", "-o", "jsonpath={.items[*].status.nodeInfo.kubeletVersion}"));

  beforeAll(async () => {
    await project.apply();
    project.write(file({ operator: await serveChannel(project) }));
    await project.apply();
  });

  test("it does not set off while a version on the way is not offered", async () => {
    await writeChannel(project, "channel.key", "1.34");
    await patchVersion(project, { version: "1.34" });
    await awaitVersion(project, { message: expect.stringContaining("does not offer 1.33, which lies on the way") });
  });

  test("a worker that is down holds it at the first, with the others updated", async () => {
    await project.hosts.powerOff("w2");
    await writeChannel(project, "channel.key", "1.33", "1.34");
    await awaitVersion(project, { message: expect.stringContaining("done but for w2") }, 600);
    expect(await kubelets()).toMatch(/^v1\.33\S+ v1\.33\S+ v1\.32\S+$/);
  });

  test("once that is back, it goes all the way by itself", async () => {
    await project.hosts.powerOn("w2");
    await awaitVersion(project, { version: expect.stringMatching(/^1\.34\./), Degraded: { status: "False" } }, 600);
    expect(await kubelets()).toMatch(/^(v1\.34\.\S+ ?){3}$/);
  });

  test("with the file still behind, the CA can be rotated, and the operator works on", async () => {
    await project.apply();
    await project.must("rotate", "ca", "kubernetes", "--yes");
    await project.refreshKubeconfig();
    expect(await kubelets()).toMatch(/^(v1\.34\.\S+ ?){3}$/);
    const config = (verb: string) => project.kubectl("-n", "kube-system", verb, "configmap/coredns");
    await config("delete");
    await vi.waitFor(() => config("get"), { timeout: 90_000, interval: 2000 });
    await awaitVersion(project, { Degraded: { status: "False" } });
  });
});
