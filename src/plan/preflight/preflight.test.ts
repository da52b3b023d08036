import { expect, test } from "vitest";
import { controller, renderInput, worker } from "../../../test/harness/render.ts";
import { ErrorList } from "../../base/errors.ts";
import { quietTask } from "../../base/events.ts";
import type { Machine } from "../../config/machine.ts";
import type { Host } from "../../host/host.ts";
import { preflight } from "./index.ts";
import { probesFor } from "./probes.ts";

type Sections = Readonly<Record<string, string>>;

function soundFacts({ name, address }: Machine): Sections {
  return {
    "machine-id": `id-of-${name}`,
    hostname: name,
    addresses: `2: eth0    inet ${address}/24 scope global eth0`,
    links: "2: eth0@if7: <BROADCAST,UP> mtu 1450 qdisc noqueue",
    clock: String(Math.floor(Date.now() / 1000)),
    system: "Linux 6.12.0 aarch64",
    os: "rocky rhel centos fedora\nRocky Linux 10",
    systemd: "yes",
    memory: "MemTotal: 4000000 kB",
    "cgroup-two": "cpuset cpu io memory pids",
    disks: "9000000 4096 rw,relatime /opt/bootkeel",
  };
}

/** Faults that a test host cannot be given are told to preflight as c1's facts. */
async function run(fault: Sections, file: object = {}): Promise<{ linkMtu?: number; codes: string[]; trips: number }> {
  const { cluster, machines, release } = await renderInput({ machines: [controller(1), worker(1)], ...file });
  let trips = 0;
  const hostOf = (machine: Machine): Host => {
    const sections = Object.entries({ ...soundFacts(machine), ...(machine.name === "c1" && fault) });
    const stdout = sections.map(([name, text]) => (text === "" ? "" : `@${name}\n${text}\n`)).join("");
    const answer: Host["run"] = async (script) => {
      trips++;
      return { code: 0, stdout: script.includes("say hostname") ? stdout : "", stderr: "" };
    };
    return { label: machine.name, run: answer } as Host;
  };
  const loaded = { cluster, directory: "/", warnings: [], locate: () => "" };
  const strict = { ...release, capabilities: { ...release.capabilities, refusesCgroupV1: true } };
  try {
    const input = { loaded, machines, fresh: machines, hostOf, release: strict, sharesKernel: false };
    return { ...(await preflight(input, quietTask)), codes: [], trips };
  } catch (error) {
    if (!(error instanceof ErrorList)) throw error;
    return { codes: error.errors.map(({ code }) => code), trips };
  }
}

test("sound machines pass in two round trips each, and give the smallest MTU", async () => {
  expect(await run({ links: "2: eth0: <UP> mtu 9000 qdisc mq" })).toEqual({ linkMtu: 1450, codes: [], trips: 4 });
});

test.each<[string, Sections]>([
  ["os", { systemd: "" }],
  ["architecture", { system: "Linux 6.1.0 riscv64" }],
  ["kernel", { system: "Linux 5.4.0-200-generic x86_64" }],
  ["kernel", { "missing-modules": "br_netfilter" }],
  ["cgroups", { "cgroup-two": "cpuset cpu io pids" }],
  [
    "cgroups",
    { "cgroup-two": "", "cgroup-one": "/sys/fs/cgroup/cpu,cpuacct /sys/fs/cgroup/memory /sys/fs/cgroup/pids" },
  ],
  ["libraries", { glibc: "glibc 2.17" }],
  ["libraries", { "missing-libraries": "libseccomp.so.2" }],
  ["memory", { memory: "MemTotal: 1000000 kB" }],
  ["disk", { disks: "9000000 4096 ro /var/lib/containerd" }],
  ["clock", { clock: "1000000000" }],
  ["ranges", { addresses: "2: eth0 inet 192.0.2.11/24\n3: eth1 inet 10.100.0.4/16" }],
  ["address", { addresses: "2: eth0 inet 192.0.2.11/24\n3: nat inet 192.0.2.21/24" }],
  ["containerd", { containerd: "/usr/bin/containerd" }],
])("the check %s refuses %j, unless it is waived", async (check, fault) => {
  expect((await run(fault)).codes).toEqual([`preflight.${check}`]);
  expect((await run(fault, { preflight: { waive: [check] } })).codes).toEqual([]);
});

test("a waiver for one machine covers no other", async () => {
  const codes = async (waiver: string): Promise<string[]> =>
    (await run({ memory: "MemTotal: 1 kB" }, { preflight: { waive: [waiver] } })).codes;
  expect([await codes("memory:c1"), await codes("memory:w1")]).toEqual([[], ["preflight.memory"]]);
});

test("an existing containerd is used only if it runs, serves CRI and uses systemd's cgroups", async () => {
  const file = { machines: [{ ...controller(1), containerd: { use: "existing" } }] };
  const refusals = async (config: string, active = "containerd"): Promise<number> =>
    (await run({ active, "containerd-config": config }, file)).codes.length;
  expect(await refusals('disabled_plugins = []\nSystemdCgroup = true\nbin_dir = "/opt/cni/bin"')).toBe(0);
  expect(await refusals("SystemdCgroup = true", "")).toBe(1);
  expect(await refusals("SystemdCgroup = false")).toBe(1);
  expect(await refusals('disabled_plugins = ["cri"]\nSystemdCgroup = true')).toBe(1);
});

test("probes grow with the machines, and one new worker is probed alone", async () => {
  const workers = Array.from({ length: 200 }, (_, index) => worker(index + 1));
  const input = await renderInput({ machines: [controller(1), controller(2), controller(3), ...workers] });
  const expected = { ...input, etcdMembers: new Set(["c1", "c2", "c3"]) };
  expect(probesFor(expected, new Set(input.machines.map(({ name }) => name))).length).toBeLessThan(7 * 203);
  expect(
    probesFor(expected, new Set(["w9"]))
      .map(({ port }) => port ?? "mtu")
      .sort(),
  ).toEqual([10250, 6443, 6443, 6443, "mtu", "mtu", "mtu"]);
});
