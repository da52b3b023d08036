import { afterAll, beforeAll, describe, expect, test } from "vitest";
import type { JsonObject } from "../../src/base/json.ts";
import { PATHS } from "../../src/render/paths.ts";
import { failuresOf } from "../harness/failures.ts";
import { eventually, forSuite } from "../harness/index.ts";
import { etcdMembers } from "../harness/inspect.ts";
import { adopt, atEach, editClusterFile, shown } from "../harness/kubeadm/adoption.ts";
import { expectCustomised, expectEmptyPlan, expectTakenOver } from "../harness/kubeadm/checks.ts";
import { editByHand, SETTINGS } from "../harness/kubeadm/customised.ts";
import { BUSYBOX_IMAGE } from "../harness/kubeadm/images.ts";
import { InUse } from "../harness/kubeadm/in-use.ts";
import { KubeadmCluster } from "../harness/kubeadm/index.ts";
import { machineStates } from "../harness/kubeadm/observe.ts";
import { NODE_HOME } from "../harness/kubeadm/system.ts";
import { Traffic } from "../harness/traffic/index.ts";
import { startWorkloads } from "../harness/traffic/workloads.ts";
import { clientsOf, type Dial, Writer } from "../harness/traffic/writer.ts";
import { readyNodes } from "../harness/workload.ts";

const controllers = ["c1", "c2", "c3"] as const;
const workers = ["w1", "w2"];

describe("three controllers and two workers that kubeadm built, adopted while in use", () => {
  let cluster: KubeadmCluster;
  let inUse: InUse;
  let traffic: Traffic;
  let oldKubeconfig: string;
  const dial: Dial = (host, port) => cluster.hosts.dial(host, port);
  forSuite(() => cluster?.project);

  beforeAll(async () => {
    cluster = await KubeadmCluster.boot({ version: "1.33", controllers, workers, spares: ["c4"], ...SETTINGS });
    await cluster.install();
    await editByHand(cluster);
    await startWorkloads(cluster.project, { image: BUSYBOX_IMAGE, node: `${NODE_HOME}/bin/node` });
    inUse = await InUse.start(cluster);
    oldKubeconfig = atEach(cluster, await cluster.hosts.sh("c1", `cat ${PATHS.adminKubeconfig}`), controllers);
    traffic = new Traffic(cluster.project, workers, new Writer(oldKubeconfig, dial));
  });
  afterAll(() => traffic?.writer.stop());

  test("adopt and plan change no machine", async () => {
    await expectCustomised(cluster, controllers);
    const before = await machineStates(cluster);
    await adopt(cluster);
    await shown(cluster, "plan");
    expect.soft(await machineStates(cluster)).toEqual(before);
  });

  describe("after the takeover", () => {
    beforeAll(async () => {
      await shown(cluster, "apply", "--yes");
    });

    test("no write is lost, and no request has failed", () => traffic.expectNoHarm("takeover"));
    test("it is the same cluster, and no container has restarted", () => inUse.expectUndisturbed());
    test("old kubeconfigs and tokens work", () => inUse.expectOldCredentials());
    test("pods may do what they did", () => inUse.expectWorking());
    test("the flags, the hand edit, the volumes and the stub domain hold", () =>
      expectCustomised(cluster, controllers));
    test("it is an ordinary Bootkeel cluster", () => expectTakenOver(cluster));

    test("it is upgraded to 1.34, which ends the way back", async () => {
      const { project } = cluster;
      editClusterFile(cluster, ({ kubernetes }) => ({
        kubernetes: { ...(kubernetes as JsonObject), version: "1.34" },
      }));
      await shown(cluster, "apply", "--yes");
      const versions = await project.kubectl(
        "get",
        "nodes",
        "-o",
        "jsonpath={.items[*].status.nodeInfo.kubeletVersion}",
      );
      expect.soft(versions).toMatch(/^(v1\.34\.\S+ ?){5}$/);
      expect.soft(await project.kubectl("get", "--raw", "/version")).toContain('"v1.34.');
      await traffic.expectNoHarm("upgrade");
      expect.soft(await failuresOf(project, "adopt", "--undo", "--yes")).toMatchObject([{ code: "adopt.no-way-back" }]);
    });

    test("it is given a new controller, with the same settings and the owner's pod network", async () => {
      const { project, hosts } = cluster;
      // That group has the audit policy's file.
      const added = { ...hosts.machine("c4", "control-plane"), group: "control-plane" };
      editClusterFile(cluster, ({ machines }) => ({ machines: [...(machines as JsonObject[]), added] }));
      await shown(cluster, "apply", "--yes");
      expect.soft(await etcdMembers(project, "c4")).toEqual([...controllers, "c4"]);
      await eventually(async () => expect(await readyNodes(project)).toContain("c4"));
      await expectCustomised(cluster, [...controllers, "c4"]);
      await traffic.expectNoHarm("new controller");
    });

    test("its CAs are rotated, after which kubeadm's admin.conf is refused", async () => {
      const { project } = cluster;
      let kubeconfig = "";
      for (const stage of [["ca", "--one-stage"], ["resume", "--one-stage"], ["resume"]]) {
        await shown(cluster, "rotate", ...stage, "--yes");
        kubeconfig = atEach(cluster, await project.must("kubeconfig"), controllers);
        traffic.writer.use(kubeconfig);
      }
      await project.refreshKubeconfig();
      await traffic.expectNoHarm("rotation");
      for (const client of clientsOf(oldKubeconfig, kubeconfig, dial)) {
        await expect.soft(client.list("/api/v1/nodes")).rejects.toMatchObject({ status: 401 });
        client.close();
      }
      await inUse.expectWorking();
      await expectEmptyPlan(cluster);
    });
  });
});
