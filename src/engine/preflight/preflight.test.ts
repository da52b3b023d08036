import { expect, test } from "vitest";
import { controller, renderInput, worker } from "../../../test/harness/render.ts";
import { ErrorList } from "../../base/errors.ts";
import { quietTask, type Task } from "../../base/events.ts";
import type { Machine } from "../../config/machine.ts";
import { STARTING_VERSION } from "../../config/versions.ts";
import type { Host } from "../../host/host.ts";
import { preflight } from "./index.ts";
import { NFTABLES_CHECKS } from "./nftables-checks.ts";
import { probesFor } from "./probes.ts";
import { SYSTEM_CHECKS } from "./system-checks.ts";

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

const dropping = (table: string, chain: string, rule = ""): string =>
  `table ${table} {\n\tchain ${chain} {\n\t\ttype filter hook forward priority filter; policy drop;\n${rule}\n\t}\n}`;

/** Faults that a test host cannot be given are told to preflight as c1's facts. */
async function run(
  fault: Sections,
  file: object = {},
  warnings: string[] = [],
): Promise<{ linkMtu?: number; codes: string[]; trips: number }> {
  const usual = { machines: [controller(1), worker(1)], kubernetes: { version: STARTING_VERSION } };
  const { cluster, machines, release } = await renderInput({ ...usual, ...file });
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
  try {
    const input = { loaded, machines, fresh: machines, hostOf, release, sharesKernel: false };
    const task: Task = {
      ...quietTask,
      emit: (event) => void (event.type === "warning" && warnings.push(event.message)),
    };
    return { ...(await preflight(input, task)), codes: [], trips };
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
  ["ranges", { routes: "default via 192.0.2.1 dev eth0\n10.100.0.0/16 via 192.0.2.2 dev eth0" }],
  ["ranges", { routes: "10.244.3.3 via 192.0.2.2 dev eth0" }],
  ["ranges", { routes: "default via 10.96.0.1 dev eth0 onlink" }],
  ["ranges", { resolvers: "nameserver 10.100.0.53" }],
  ["ranges", { connections: "0 0 [::ffff:192.0.2.11]:22 [::ffff:10.244.7.7]:50000" }],
  ["nftables", { "nft-lacks": "bridge" }],
  ["nftables", { "nft-lacks": "numgen" }],
  ["nftables", { "nft-ruleset": dropping("inet filter", "forward") }],
  ["noexec", { fapolicyd: "refuses" }],
  ["selinux", { "selinux-execmem": "denied" }],
  ["containerd", { containerd: "/usr/bin/containerd" }],
])("the check %s refuses %j, unless it is waived", async (check, fault) => {
  expect((await run(fault)).codes).toEqual([`preflight.${check}`]);
  expect((await run(fault, { preflight: { waive: [check] } })).codes).toEqual([]);
});

test.each<[Sections, string?]>([
  [{ routes: "0.0.0.0/1 dev tun0\nunreachable 10.244.0.0/16 metric 4096\n10.96.0.0/12 dev eth0 metric 4096" }],
  [{ resolvers: "nameserver 10.96.0.10" }],
  [{ "nft-ruleset": dropping("ip filter", "FORWARD") }],
  [{ "nft-ruleset": dropping("ip6 mine", "forward") }],
  [{ "nft-ruleset": dropping("inet filter", "forward", "ip saddr 10.244.0.0/16 accept") }],
  [{ routes: "10.0.0.0/8 via 192.0.2.2 dev eth0" }, "covers network.podCIDR"],
  [{ resolvers: [1, 2, 3, 4].map((n) => `nameserver 192.0.2.${n}`).join("\n") }, "never ask 192.0.2.4"],
  [{ "way-to-peer": "192.0.2.21 dev eth1 src 192.0.2.99 uid 0" }, "from 192.0.2.99"],
])("%j is no reason to stop", async (facts, warning) => {
  const warnings: string[] = [];
  expect((await run(facts, {}, warnings)).codes).toEqual([]);
  expect(warnings.slice(0, 1)).toEqual(warning ? [expect.stringContaining(warning)] : []);
});

test.each([
  ["sandbox", 1, "128", []],
  ["sandbox", 3, "128", ["preflight.inotify"]],
  ["docker", 3, "128", ["preflight.inotify"]],
  ["docker", 3, "1024", []],
  ["ssh", 3, "128", []],
])("on %s, %d controllers and two workers with %s inotify instances give %j", async (type, count, limit, codes) => {
  const machines = [...[1, 2, 3].slice(0, count).map((n) => controller(n)), worker(1), worker(2)];
  const file = { machines, platform: type === "ssh" ? { type } : { type, [type]: { subnets: ["192.0.2.0/24"] } } };
  expect((await run({ "inotify-instances": limit }, file)).codes).toEqual(codes);
});

test("a policy that cannot confine pods is a warning, where Bootkeel's containerd is to confine them", async () => {
  const warningsFor = async (file: object): Promise<string[]> => {
    const warnings: string[] = [];
    expect((await run({ selinux: "types" }, file, warnings)).codes).toEqual([]);
    return warnings;
  };
  const security = { selinuxConfinement: true };
  expect(await warningsFor({ security })).toEqual([expect.stringContaining("Install container-selinux")]);
  expect(await warningsFor({ security: { selinuxConfinement: false } })).toEqual([]);
  const existing = { machineDefaults: { containerd: { use: "existing" } }, preflight: { waive: ["containerd"] } };
  expect((await warningsFor({ security, ...existing })).join()).not.toContain("SELinux");
});

test("a set that would crash kube-proxy's nft is named, and the safe kinds pass", async () => {
  const input = await renderInput({ machines: [controller(1)] });
  const problems = (version: string, key: string, origin = "upstream"): unknown[] => {
    const ruleset = ["table inet f2b {", "set banned {", key, "}", "}"];
    const sections = new Map([
      ["nft-version", [`nftables v${version} (x)`]],
      ["nft-ruleset", ruleset],
    ]);
    const facts = { machine: input.machines[0] as Machine, sections, asked: 0, answered: 0 };
    const release = { ...input.release, origin } as typeof input.release;
    const expected = { ...input, release, etcdMembers: new Set<string>() };
    return NFTABLES_CHECKS.flatMap((check) => [...check(facts, expected)]).map(({ evidence }) => evidence);
  };
  expect(problems("1.1.3", "type ipv4_addr")).toEqual([["banned in the table inet f2b"]]);
  expect(problems("1.1.3", "typeof ip saddr")).toEqual([]);
  expect(problems("1.1.3", "type ipv4_addr . inet_service")).toEqual([]);
  expect(problems("1.0.9", "type ipv4_addr")).toEqual([]);
  expect(problems("1.0.6", "", "packages")).toHaveLength(1);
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

test("an existing containerd must be as new as the version of Kubernetes needs", async () => {
  const refusals = async (version: string, kubernetes: string): Promise<string[]> => {
    const containerd = `/usr/bin/containerd\ncontainerd github.com/containerd/containerd v${version} abc`;
    const machines = [{ ...controller(1), containerd: { use: "existing" } }];
    const facts = { active: "containerd", containerd, "containerd-config": "SystemdCgroup = true" };
    return (await run(facts, { machines, kubernetes: { version: kubernetes } })).codes;
  };
  expect([await refusals("1.7.24", "1.35"), await refusals("2.1.9", "1.36")]).toEqual([[], []]);
  for (const codes of [await refusals("1.6.20", "1.35"), await refusals("1.7.24", "1.36")]) {
    expect(codes).toEqual(["preflight.containerd"]);
  }
});

test("the package that a cloud image lacks for a kernel module is named", async () => {
  const input = await renderInput({ machines: [controller(1)] });
  const machine = input.machines[0] as Machine;
  const said = Object.entries({ ...soundFacts(machine), "missing-modules": "br_netfilter" });
  const sections = new Map(said.map(([name, text]) => [name, text.split("\n")]));
  const facts = { machine, sections, asked: Date.now(), answered: Date.now() };
  expect(SYSTEM_CHECKS.flatMap((check) => [...check(facts, { ...input, etcdMembers: new Set() })])).toMatchObject([
    { fix: expect.stringContaining("kernel-modules-extra-$(uname -r)") },
  ]);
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
