import { expect, test } from "vitest";
import { eventually } from "../harness/index.ts";
import { Workstation } from "../harness/workstation.ts";

const ROUNDS = 10;
const NAMES = ["c1", "c2", "c3", "c4", "c5"];
const CLUSTER = { machines: NAMES.map((name) => ({ name, role: "control-plane" })) };
const EVIDENCE = "tail -n 20 /run/bootkeel-sandbox-*/containers/*/log; dmesg | tail -n 100";

const KERNELS = [
  { cgroups: "v2", type: "cgroup2fs", options: {} },
  // Debian 13's kernel has no memory controller for v1.
  {
    cgroups: "v1",
    type: "tmpfs",
    options: { suite: "bookworm", kernelArguments: ["systemd.unified_cgroup_hierarchy=0"] },
  },
];

// In a VM a crash is harmless, and its console can be read. It runs this computer's programs, and is an x86-64 one.
test.runIf(process.arch === "x64").each(KERNELS)(
  "on cgroup $cgroups, five hosts made and destroyed ten times leave the kernel as it was",
  async ({ type, options }) => {
    const computer = await Workstation.start(CLUSTER, EVIDENCE, options);
    expect(await computer.vm.sh("stat -f -c %T /sys/fs/cgroup")).toBe(`${type}\n`);
    const [settings, traces] = [await computer.settings(), await computer.traces()];

    for (let round = 1; round <= ROUNDS; round++) {
      const [, states] = await computer.drive("start", "systemctl is-system-running --wait", "destroy");
      expect(states, `round ${round}`).toEqual(NAMES.map(() => "running"));
      expect(await computer.kernelFaults(), `round ${round}`).toEqual([]);
      expect(await computer.settings(), `round ${round}`).toMatchObject(settings);
    }
    await eventually(async () => expect(await computer.traces()).toBe(traces), 30);

    // A fault would have been seen: both on the console and in the log.
    await computer.vm.sh("echo '<3>BUG: only a test' >/dev/kmsg");
    await eventually(async () => expect(await computer.kernelFaults()).toHaveLength(2), 10);
  },
);
