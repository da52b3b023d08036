import { HOST_REQUIREMENTS } from "../../release/requirements.ts";
import { compareVersions } from "../../release/table.ts";
import { confinesPods } from "../../render/selinux/pods.ts";
import { type Facts, firstOf, linesOf } from "./facts.ts";
import type { Expectations, Finding } from "./finding.ts";

export type Check = (facts: Facts, expected: Expectations) => Iterable<Omit<Finding, "machine">>;

const MIB = 1024 * 1024;
const KNOWN_SYSTEMS = ["debian", "ubuntu", "rhel", "fedora", "centos", "flatcar"];
const MAX_SKEW_SECONDS = 30;
const PACKAGE_OF: Readonly<Record<string, string>> = {
  ip: "iproute2 (iproute on RHEL)",
  bridge: "iproute2 (iproute on RHEL)",
  nft: "nftables",
  sha256sum: "coreutils",
  timeout: "coreutils",
  swapoff: "util-linux",
  flock: "util-linux",
};

/** Cloud images leave these out. */
const MODULE_PACKAGES: Readonly<Record<string, string>> = {
  rhel: "kernel-modules-extra-$(uname -r)",
  ubuntu: "linux-modules-extra-$(uname -r)",
};

const system: Check = function* (facts) {
  const [name, kernel = "", architecture = ""] = firstOf(facts, "system").split(" ");
  const [ids = "", title = name] = linesOf(facts, "os");
  const supported = "Use Debian, Ubuntu, the RHEL family, Fedora CoreOS or Flatcar.";
  if (name !== "Linux" || firstOf(facts, "systemd") !== "yes") {
    yield { check: "os", problem: `it runs ${title}, and Bootkeel needs Linux started by systemd`, fix: supported };
  } else if (!ids.split(" ").some((id) => KNOWN_SYSTEMS.includes(id))) {
    yield { check: "os", warning: true, problem: `Bootkeel does not know ${title}`, fix: supported };
  }
  if (!["x86_64", "aarch64", "arm64"].includes(architecture)) {
    yield { check: "architecture", problem: `its processor is ${architecture}`, fix: "Use an amd64 or arm64 machine." };
  }
  if (compareVersions(kernel, "5.13") < 0) {
    const problem = `its kernel is ${kernel}, and kube-proxy's nftables mode needs 5.13 or later`;
    yield { check: "kernel", problem, fix: "Boot a newer kernel." };
  }
  const modules = linesOf(facts, "missing-modules");
  if (modules.length > 0) {
    const named = ids.split(" ").map((id) => MODULE_PACKAGES[id]);
    const fix = `Install ${named.find(Boolean) ?? "the running kernel's modules"}, and kmod. After a kernel update, reboot first.`;
    yield { check: "kernel", problem: `its kernel cannot load ${modules.join(", ")}`, fix };
  }
};

const tools: Check = function* (facts) {
  const missing = linesOf(facts, "missing-tools");
  if (missing.length === 0) return;
  const packages = new Set(missing.map((tool) => PACKAGE_OF[tool] ?? tool));
  yield { check: "tools", problem: `it lacks ${missing.join(", ")}`, fix: `Install ${[...packages].join(", ")}.` };
};

const libraries: Check = function* (facts, { release }) {
  const [has, needs] = [firstOf(facts, "glibc").split(" ")[1], HOST_REQUIREMENTS[release.origin].glibc];
  if (has && compareVersions(has, needs) < 0) {
    const problem = `it has glibc ${has}, and the programs from ${release.origin} need ${needs} or later`;
    const fix = `Use a newer release of its distribution${release.origin === "packages" ? ", or `source: upstream`" : ""}.`;
    yield { check: "libraries", problem, fix };
  }
  for (const library of linesOf(facts, "missing-libraries")) {
    yield { check: "libraries", problem: `it lacks ${library}`, fix: "Install the package that provides it." };
  }
};

const cgroups: Check = function* (facts, { release, sharesKernel }) {
  const version = facts.sections.has("cgroup-two") ? "two" : "one";
  const present = firstOf(facts, `cgroup-${version}`).split(/[ /,]/);
  const missing = ["cpu", "memory", "pids"].filter((controller) => !present.includes(controller));
  if (missing.length > 0) {
    const fix = "Enable it on the kernel's command line, as with cgroup_enable=memory, and reboot.";
    yield { check: "cgroups", problem: `it lacks the cgroup controller ${missing.join(", ")}`, fix };
  }
  const allowed = sharesKernel || facts.machine.settings.kubelet?.config?.failCgroupV1 === false;
  if (version === "one" && release.capabilities.refusesCgroupV1 && !allowed) {
    yield {
      check: "cgroups",
      problem: `it uses cgroup v1, which the kubelet of Kubernetes ${release.kubernetes} refuses`,
      fix: "Boot with systemd.unified_cgroup_hierarchy=1, or set kubelet.config.failCgroupV1 to false.",
    };
  }
};

const memory: Check = function* (facts) {
  const has = Math.floor(Number(/\d+/.exec(firstOf(facts, "memory"))) / 1024);
  // What the kernel leaves of 2 GiB and of 1 GiB.
  const needs = facts.machine.role === "control-plane" ? 1700 : 800;
  if (has >= needs) return;
  yield { check: "memory", problem: `it has ${has} MiB of memory, and needs ${needs}`, fix: "Give it more memory." };
};

const disks: Check = function* (facts) {
  for (const line of linesOf(facts, "disks")) {
    const [, blocks, size, options = "", path] = /^(\d+) (\d+) (\S*) (.*)$/.exec(line) ?? [];
    const free = Math.floor((Number(blocks) * Number(size)) / MIB);
    const needs = path === "/var/lib/containerd" ? 2048 : 1024;
    const flags = options.split(",");
    if (flags.includes("ro")) {
      yield { check: "disk", problem: `${path} is on a read-only file system`, fix: "Mount it read-write." };
    } else if (free < needs) {
      const problem = `the disk that holds ${path} is too full: it has ${free} MiB free, and needs ${needs}`;
      yield { check: "disk", problem, fix: `Free some space, or mount a larger disk at ${path}.` };
    }
    if (path === "/opt/bootkeel" && flags.includes("noexec")) {
      const fix = "Remount it with exec, or mount a file system that allows programs at /opt/bootkeel.";
      yield { check: "noexec", problem: `${path}, where programs go, is on a file system mounted noexec`, fix };
    }
  }
};

const fapolicyd: Check = function* (facts) {
  if (firstOf(facts, "fapolicyd") !== "refuses") return;
  yield {
    check: "noexec",
    problem: "fapolicyd would refuse to run Bootkeel's programs, and those in containers",
    fix: "In /etc/fapolicyd/rules.d/80-bootkeel.rules, write `allow perm=any all : dir=FOLDER/` for each of /opt/bootkeel, /opt/cni, /run/containerd, /var/lib/containerd and /var/lib/kubelet. Then run `fagenrules --load`, and restart fapolicyd.",
  };
};

/** By the words of `selinux_obstacle`. */
const SELINUX_OBSTACLES: Readonly<Record<string, readonly [cause: string, fix: string]>> = {
  tools: ["it lacks SELinux's tools", "Install libselinux-utils (selinux-utils on Debian) and policycoreutils."],
  types: ["its policy has no types for containers", "Install container-selinux."],
  rules: [
    "its policy allows containerd or pods too little for Kubernetes",
    "Use container-selinux, or add the rules in docs/operate/security.md.",
  ],
  nosuid: ["/opt/bootkeel is on a file system mounted nosuid", "Mount a file system without nosuid at /opt/bootkeel."],
};

const selinux: Check = function* (facts, expected) {
  if (firstOf(facts, "selinux-execmem") === "denied") {
    yield {
      check: "selinux",
      problem: "SELinux denies services the permission execmem, without which the agent's Node.js cannot start",
      fix: "On Debian, run `setsebool -P allow_execmem on`. On Fedora and the RHEL family, run `setsebool -P deny_execmem off`.",
    };
  }
  const [cause, fix] = SELINUX_OBSTACLES[firstOf(facts, "selinux")] ?? [];
  if (!fix || !confinesPods(expected) || facts.machine.settings.containerd?.use === "existing") return;
  yield { check: "selinux", warning: true, problem: `SELinux will not confine its pods, since ${cause}`, fix };
};

const etcdMount: Check = function* (facts, { cluster }) {
  if (firstOf(facts, "etcd-unmounted") !== "yes") return;
  const problem = `nothing is mounted at ${cluster.etcd.mount}, which etcd.mount names`;
  yield { check: "etcd-mount", problem, fix: "Mount etcd's disk there, and add it to /etc/fstab." };
};

const clock: Check = function* (facts) {
  // Its clock was read at some time between the question and the answer.
  const theirs = Number(firstOf(facts, "clock"));
  const [ahead, behind] = [theirs - facts.answered / 1000, facts.asked / 1000 - theirs - 1];
  const skew = Math.round(Math.max(ahead, behind));
  if (skew <= MAX_SKEW_SECONDS) return;
  yield {
    check: "clock",
    problem: `its clock is ${skew} s ${ahead > 0 ? "ahead of" : "behind"} this computer's`,
    fix: "Certificates and tokens need clocks that agree. Run `timedatectl set-ntp true` on the one that is wrong.",
  };
};

export const SYSTEM_CHECKS: readonly Check[] = [
  system,
  tools,
  libraries,
  cgroups,
  memory,
  disks,
  fapolicyd,
  selinux,
  etcdMount,
  clock,
];
