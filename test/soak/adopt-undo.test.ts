import { beforeAll, describe, expect, test } from "vitest";
import { forSuite } from "../harness/index.ts";
import { adopt, killTakeover, shown } from "../harness/kubeadm/adoption.ts";
import { expectRefusal, expectTakenOver } from "../harness/kubeadm/checks.ts";
import { InUse } from "../harness/kubeadm/in-use.ts";
import { KubeadmCluster } from "../harness/kubeadm/index.ts";
import { type ByMachine, configurations, onEach, proxyChains } from "../harness/kubeadm/observe.ts";

describe("a takeover of three controllers and a worker", () => {
  let cluster: KubeadmCluster;
  let inUse: InUse;
  let original: ByMachine;
  forSuite(() => cluster?.project);

  async function expectKubeadmsAgain(): Promise<void> {
    const { hosts, nodes, stock } = cluster;
    expect.soft(await configurations(cluster)).toEqual(original);
    const plan = await hosts.exec("c1", `kubeadm upgrade plan v${stock.release.kubernetes}`);
    expect.soft(plan.code, plan.stdout + plan.stderr).toBe(0);
    await inUse.expectUndisturbed();
    await inUse.expectOldCredentials();
    await inUse.expectWorking();
    const chains = await proxyChains(cluster);
    const leftovers = await onEach(
      cluster,
      nodes,
      "nft list tables | grep -e kube-proxy -e bootkeel; pgrep -af '^/opt/bootkeel'",
    );
    for (const name of nodes) {
      expect.soft(chains[name], name).toContain(":KUBE-SERVICES");
      expect.soft(leftovers[name], name).toEqual([]);
    }
  }

  beforeAll(async () => {
    cluster = await KubeadmCluster.boot({ version: "1.33", controllers: ["c1", "c2", "c3"], workers: ["w1"] });
    await cluster.install();
    inUse = await InUse.start(cluster);
    original = await configurations(cluster);
  });

  test("is refused while a machine does not answer", async () => {
    await cluster.hosts.sh("w1", "systemctl stop ssh");
    await expectRefusal(cluster, /w1/).finally(() => cluster.hosts.sh("w1", "systemctl start ssh"));
  });

  test("is killed midway and undone, after which kubeadm upgrade plan works", async () => {
    await adopt(cluster);
    await killTakeover(cluster, 2);
    await shown(cluster, "adopt", "--undo", "--yes");
    await expectKubeadmsAgain();
  });

  describe("that is begun again, killed and resumed", () => {
    beforeAll(async () => {
      await killTakeover(cluster, 1);
      await shown(cluster, "apply", "--yes");
    });

    test("is complete", async () => {
      await expectTakenOver(cluster);
      await inUse.expectUndisturbed();
    });

    test("can still be undone, with its Secrets readable", async () => {
      await shown(cluster, "adopt", "--undo", "--yes");
      await expectKubeadmsAgain();
    });
  });
});
