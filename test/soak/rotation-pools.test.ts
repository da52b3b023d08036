import { expect, test } from "vitest";
import { firstBoot, untilDone } from "../harness/blank-hosts.ts";
import { eventually, forTest, PlainHosts, Project } from "../harness/index.ts";
import { expectTraffic, startWorkload } from "../harness/workload.ts";

const INSTANCES = ["first", "second", "third"];

test("a rotation of every CA waits for a pool's instances to be replaced, and locks none out", async () => {
  const hosts = await PlainHosts.create(["c1", ...INSTANCES]);
  const join = { addresses: INSTANCES.map((name) => `${hosts.address(name)}/32`) };
  const pools = [{ name: "spot", role: "worker", count: 1, join }];
  const project = forTest(new Project({ machines: [hosts.machine("c1", "control-plane")], pools }, hosts));
  await project.apply();

  const instanceNodes = async () =>
    (await project.kubectl("get", "nodes", "-l", "bootkeel/pool=spot", "-o", "name")).match(/spot-\w+/g) ?? [];
  async function start(host: string): Promise<string> {
    const before = await instanceNodes();
    await firstBoot(hosts, host, await project.must("token", "create", "spot"));
    await untilDone(hosts, host);
    return eventually(async () => {
      const added = (await instanceNodes()).filter((name) => !before.includes(name));
      expect(added).toHaveLength(1);
      return String(added);
    });
  }
  async function stopsFor(node: string, ...args: string[]): Promise<void> {
    const { code, stderr } = await project.bootkeel("rotate", ...args, "--yes");
    expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringMatching(`would lock out[^]*${node}`) });
    await project.refreshKubeconfig();
    expect(await project.kubectl("get", "--raw", `/api/v1/nodes/${node}/proxy/healthz`)).toBe("ok");
  }
  async function retire(host: string, node: string): Promise<void> {
    await project.kubectl("drain", node, "--ignore-daemonsets", "--delete-emptydir-data");
    await hosts.powerOff(host);
    await project.kubectl("delete", "node", node);
  }

  const first = await start("first");
  await stopsFor(first, "ca");
  const second = await start("second");
  await retire("first", first);
  await stopsFor(second, "resume");
  const third = await start("third");
  await retire("second", second);
  const { code, stderr } = await project.bootkeel("rotate", "resume", "--yes");
  expect({ code, stderr }).toEqual({ code: 0, stderr: expect.stringContaining(`still trust the old CA: ${third}`) });

  await project.refreshKubeconfig();
  await startWorkload(project, "c1", third);
  await expectTraffic(project);
  await project.must("check");
});
