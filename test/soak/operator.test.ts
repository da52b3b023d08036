import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import type { JsonObject } from "../../src/base/json.ts";
import { UNITS } from "../../src/render/paths.ts";
import { eventually } from "../harness/command.ts";
import { forSuite, Project } from "../harness/index.ts";
import { awaitVersion, patchVersion, serveChannel, versionOf, writeChannel } from "../harness/operator.ts";
import { Traffic } from "../harness/traffic/index.ts";

const NAMES = ["c1", "c2", "c3", "w1", "w2"];
const file = (operator: JsonObject, version = "1.33"): JsonObject => ({
  kubernetes: { version },
  rollout: { patience: "2m", drainTimeout: "2m" },
  machines: NAMES.map((name) => ({ name, role: name.startsWith("c") ? "control-plane" : "worker" })),
  operator,
});

describe("five machines with the release operator", () => {
  const project = forSuite(new Project(file({})));
  const everywhere = (script: string) => Promise.all(NAMES.map((name) => project.hosts.sh(name, script)));
  const column = async (kind: string, path: string) =>
    (await project.kubectl("get", kind, "-o", `jsonpath={.items[*]${path}}`)).split(" ");
  let operator: JsonObject;
  let traffic: Traffic;

  beforeAll(async () => {
    await project.apply();
    operator = await serveChannel(project);
    project.write(file(operator));
    await project.apply();
    traffic = await Traffic.start(project, ["w1", "w2"]);
    await everywhere("systemctl stop ssh.socket 2> /dev/null; systemctl stop ssh; ! ss -Hltn 'sport = :22' | grep .");
  });
  afterAll(() => traffic?.writer.stop());

  test("a feed with a bad signature is refused, and starts no update", async () => {
    await project.must("channel", "key", "other.key");
    await writeChannel(project, "other.key", "1.34");
    await patchVersion(project, { version: "1.34" });
    const refused = { reason: "channel.bad-signature" };
    await awaitVersion(project, {
      ChannelVerified: { status: "False", ...refused },
      Degraded: { status: "True", ...refused },
      Progressing: { status: "False" },
      availableUpdates: [],
    });
    for (const found of await everywhere("ls /opt/bootkeel/kubelet")) expect(found).toMatch(/^1\.33\S+\n$/);
    await patchVersion(project, { version: "1.33" });
  });

  test("a feed that the file's key has signed lists its update", async () => {
    await writeChannel(project, "channel.key", "1.34");
    await awaitVersion(project, {
      ChannelVerified: { status: "True" },
      Degraded: { status: "False" },
      availableUpdates: [expect.stringMatching(/^1\.34\./)],
    });
  });

  test("one patch updates it with no SSH and no lost write, though the leader is killed midway", async () => {
    const start = performance.now();
    await patchVersion(project, { version: "1.34" });
    await awaitVersion(project, { message: expect.stringMatching(/c2: restart kube-apiserver/) }, 400);
    const { leader } = await eventually(() => versionOf(project));
    expect(await project.hosts.sh("c3", "cat /run/bootkeel/lock")).toContain('"command":"release operator"');
    // It stays dead, so another controller must take over both the Lease and the lock.
    await project.hosts.sh(leader, `systemctl kill -s KILL ${UNITS.operator}; systemctl stop ${UNITS.operator}`);

    // An order outlasts the agent that took it.
    await project.hosts.sh("c2", `systemctl restart ${UNITS.agent}`);

    const done = { version: expect.stringMatching(/^1\.34\./), Progressing: { status: "False" } };
    await awaitVersion(project, { ...done, Available: { status: "True" }, Degraded: { status: "False" } }, 900);
    const { version, leader: successor } = await versionOf(project);
    console.log(`${Math.round((performance.now() - start) / 1000)} s, ${leader} to ${successor}`);
    console.log(await project.kubectl("get", "bootkeel"));
    expect(successor).not.toBe(leader);
    await traffic.expectNoHarm("update");

    const each = (value: unknown) => NAMES.map(() => value);
    expect(await column("nodes", ".status.nodeInfo.kubeletVersion")).toEqual(each(expect.stringContaining(version)));
    for (const key of ["current", "desired"]) {
      expect(await column("nodes", `.metadata.annotations.bootkeel/${key}-version`)).toEqual(each(version));
    }
    expect(await column("nodes", ".spec.unschedulable")).toEqual([""]);
    const components = await project.kubectl("get", "clustercomponents", "--no-headers");
    for (const name of ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet"]) {
      expect(components).toMatch(new RegExp(`^${name} +${version} +True +False +False `, "m"));
    }
    await everywhere("! ss -Hltn 'sport = :22' | grep .");
  }, 1_400_000);

  test("a deleted CoreDNS Deployment comes back", async () => {
    await traffic.writer.stop();
    const coredns = (...args: string[]) => project.kubectl("-n", "kube-system", ...args, "deployment/coredns");
    const before = await coredns("get", "-o", "jsonpath={.metadata.uid}");
    await coredns("delete");
    await vi.waitFor(() => coredns("wait", "--for=condition=Available", "--timeout=5s"), {
      timeout: 90_000,
      interval: 2000,
    });
    expect(await coredns("get", "-o", "jsonpath={.metadata.uid}")).not.toBe(before);
  });

  test("the version cannot be patched back", async () => {
    await expect(patchVersion(project, { version: "1.33" })).rejects.toThrow(/runs a later version/);
  });

  test("plan explains that the cluster is ahead of the file, and apply changes no machine's software", async () => {
    await everywhere("systemctl start ssh");
    const { stdout, stderr } = await project.bootkeel("plan", "--json");
    const plan = JSON.parse(stdout);
    expect(stderr + stdout).toMatch(/moved ahead of the file: it runs 1\.34\./);
    expect(plan.kubernetes).toMatch(/^1\.34\./);
    expect(plan.steps.map(({ id }: { id: string }) => id).sort()).toEqual(["record:c1", "record:c2", "record:c3"]);
    await project.apply();
    project.write(file(operator, "1.34"));
    expect(await project.bootkeel("plan", "--exit-code")).toMatchObject({ code: 0 });
  });
});
