import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { quoteAll } from "../../src/base/shell.ts";
import { eventually, forTest, Project, scratchDirectory } from "../harness/index.ts";
import { bundle } from "../harness/scratch.ts";
import { sandboxInside, Vm } from "../harness/vm.ts";
import { readyNodes, webObjects } from "../harness/workload.ts";

// The VM runs this computer's programs, and is an x86-64 one.
describe.runIf(process.arch === "x64")("in a VM with cgroup v2", () => {
  let vm: Vm;

  beforeAll(async () => {
    vm = await Vm.start({ prepare: await sandboxInside() });
    expect(await vm.sh("stat -f -c %T /sys/fs/cgroup")).toBe("cgroup2fs\n");
  });
  afterAll(() => vm?.destroy());

  test("the sandbox's hosts start within limits, and leave nothing behind", async () => {
    const driver = bundle("test/harness/platform-driver.ts", join(scratchDirectory("driver"), "driver.mjs"));
    const machines = [{ name: "c1", role: "control-plane" }];
    const file = { apiVersion: "bootkeel/v1", kind: "Cluster", name: "inner", platform: "sandbox", machines };
    await vm.sh("cat >driver.mjs", readFileSync(driver, "utf8"));
    await vm.sh("cat >cluster.yaml", JSON.stringify({ ...file, kubernetes: { source: "packages" } }));
    const drive = (...actions: string[]): Promise<string> =>
      vm.sh(`node driver.mjs cluster.yaml id ${quoteAll(actions)}`);

    const inside = "systemctl is-system-running --wait; cd /sys/fs/cgroup; cat memory.max pids.max cgroup.controllers";
    const [started, seen] = (await drive("start", inside)).split("\n");
    expect(started).toBe('"done"');
    const [state, memory, pids, controllers = ""] = JSON.parse(String(seen))[0].split("\n");
    expect([state, memory, pids]).toEqual(["running", String(4096 * 2 ** 20), "8192"]);
    expect(controllers.split(" ")).toEqual(expect.arrayContaining(["cpu", "cpuset", "memory", "pids"]));

    const traces = "{ find /sys/fs/cgroup /run -maxdepth 3 -name 'bootkeel*'; grep bootkeel /proc/mounts; } || true";
    expect(await vm.sh(traces)).toContain("host.c1.scope");
    await drive("destroy");
    await eventually(async () => expect(await vm.sh(traces)).toBe(""), 30);
  });

  test("an install survives a reboot", async () => {
    const project = forTest(new Project({ ...vm.cluster, rollout: { patience: "10m" } }, vm.network));
    await project.apply();
    const image = (await vm.sh("/opt/bootkeel/bin/ctr -n k8s.io images ls -q | grep /probe:")).trim();
    await project.kubectlApply(...webObjects("web", image));
    const serves = async (): Promise<void> => {
      const fetch = "timeout 20 wget -qO- http://web.default.svc.cluster.local./";
      expect(await project.kubectl("exec", "deployment/web", "--", "sh", "-c", fetch)).toBe("hello\n");
    };
    await eventually(serves, 300);

    await vm.reboot();
    await eventually(serves, 900);
    await eventually(async () => expect(await readyNodes(project)).toEqual(["vm"]), 300);
    await eventually(() => project.must("plan", "--exit-code"), 300);
  });
});
