import { describe, expect, test } from "vitest";
import { writeFilesScript } from "../../src/platforms/sandbox/layer.ts";
import { EMULATED, LAST_LOGS } from "../harness/emulated.ts";
import { eventually } from "../harness/index.ts";
import { HOME, WARM, Workstation } from "../harness/workstation.ts";

const ONE = { machines: [{ name: "c1", role: "control-plane" }], ...EMULATED };
const LIMITS = "cd /sys/fs/cgroup; cat memory.max pids.max cgroup.controllers";
/** systemd then sets the whole of the machine's cgroup as it has it on record, its devices too. */
const CHANGE_CGROUP = `scope=$(systemctl list-units --plain --no-legend 'bootkeel-*-host.c1.scope' 'docker-*.scope' | cut -d' ' -f1)
  systemctl set-property --runtime "$scope" CPUWeight=99`;

/** A sandbox is found by its state folder's path, and a new host takes the disk that was begun for it. */
const SEED = `mkdir -p .local/share/bootkeel/sandboxes/000000000000; cd .local/share/bootkeel/sandboxes/000000000000
  ${writeFilesScript({ "/sandbox.json": JSON.stringify({ version: 1, ports: {}, stateDirectory: `${HOME}/.bootkeel/test` }) })}
  mkdir -p hosts/c1; cd hosts/c1
  sudo sh -ec 'mkdir -p disk.new/upper; mv ${WARM}/containerd disk.new; mv ${WARM}/opt disk.new/upper'`;

async function expectLimits(computer: Workstation): Promise<void> {
  const [memory, pids, controllers = ""] = (await computer.must("ssh", "c1", "--", LIMITS)).split("\n");
  expect([memory, pids]).toEqual([String(3072 * 2 ** 20), "8192"]);
  expect(controllers.split(" ")).toEqual(expect.arrayContaining(["cpu", "cpuset", "memory", "pids"]));
}

async function expectClusterComesAndGoes(computer: Workstation, seed = ""): Promise<void> {
  expect(await computer.vm.sh("stat -f -c %T /sys/fs/cgroup")).toBe("cgroup2fs\n");
  const [settings, traces] = [await computer.settings(), await computer.traces()];
  await computer.vm.sh(seed, "", "admin");
  await computer.must("apply", "--yes", "--prepare-only");
  await expectLimits(computer);
  await computer.vm.sh(CHANGE_CGROUP);
  await computer.must("ssh", "c1", "--", "head -c 1 /dev/zero >/dev/null");

  await computer.must("apply", "--yes");
  await computer.must("check");
  // Under Linux's default limit, a controller and two workers must fit.
  const instances = "find /proc/[0-9]*/fd -user root -lname anon_inode:inotify 2>/dev/null | wc -l";
  expect.soft(Number(await computer.vm.sh(instances))).toBeLessThanOrEqual(65);
  await computer.must("destroy", "--yes");

  await eventually(async () => expect(await computer.traces()).toBe(traces), 30);
  expect(await computer.settings()).toMatchObject(settings);
  expect(await computer.kernelFaults()).toEqual([]);
}

// The VM runs this computer's programs, and is an x86-64 one.
describe.runIf(process.arch === "x64")("on a computer with cgroup v2", () => {
  test("a user with sudo makes a cluster in the sandbox, and destroys it leaving nothing", async () => {
    const platform = { type: "sandbox", sandbox: { memoryMiB: 3072 } };
    const evidence = `runc --root /run/bootkeel-sandbox-*/runc exec host.c1 sh -c '${LAST_LOGS}'`;
    const computer = await Workstation.start({ ...ONE, platform }, evidence);
    // As with `upstream`, though the VM itself has no way out.
    await computer.vm.sh("sed -i 's/internet: false/internet: true/' cluster.yaml", "", "admin");
    await expectClusterComesAndGoes(computer, SEED);
  });

  test("a user makes a cluster on a local Docker engine, and destroys it leaving nothing", async () => {
    const mounts = [
      { source: `${WARM}/opt/bootkeel`, target: "/opt/bootkeel" },
      { source: `${WARM}/containerd`, target: "/var/lib/containerd" },
    ];
    const platform = { type: "docker", docker: { memoryMiB: 3072, mounts } };
    const computer = await Workstation.start({ ...ONE, platform }, `docker exec bootkeel-test.c1 sh -c '${LAST_LOGS}'`);
    await computer.vm.sh("systemctl start docker");
    await expectClusterComesAndGoes(computer);
    expect(await computer.vm.sh("docker ps -aq; docker volume ls -q; docker network ls -qf type=custom")).toBe("");
  });
});
