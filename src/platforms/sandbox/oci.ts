import { readFileSync } from "node:fs";
import type { JsonObject } from "../../base/json.ts";
import { cgroupsPath, hasCgroupV2 } from "./cgroups.ts";
import type { SandboxHost } from "./record.ts";
import { INIT } from "./system-layer.ts";

/** In the order of their bits. */
const CAPABILITIES = `CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE
  NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_CHROOT SYS_PTRACE
  SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL
  SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE`.split(
  /\s+/,
);

/** Each of these acts on the whole computer. */
const WITHHELD = [
  ...["SYS_BOOT", "SYS_MODULE", "SYS_TIME", "SYS_RAWIO", "SYSLOG"],
  ...["AUDIT_CONTROL", "MAC_ADMIN", "MAC_OVERRIDE", "WAKE_ALARM", "BLOCK_SUSPEND"],
];

export const GRANTED = CAPABILITIES.filter((name) => !WITHHELD.includes(name));

/** Overlay cannot stack on overlay, and etcd wants a real disk, so these are plain folders under /var/lib. */
export const PLAIN_FOLDERS = ["containerd", "kubelet", "etcd"];

export const PIDS_LIMIT = 8192;

const NO_DISKS = {
  // A privileged pod asks for every device, and here cannot start under a list that begins by denying all.
  v1: [
    { allow: true, access: "rwm" },
    { allow: false, type: "b", access: "rw" },
  ],
  // runc gives systemd any list but an allow list as "deny all", and systemd enforces that when the cgroup changes.
  v2: [
    { allow: false, access: "rwm" },
    { allow: true, type: "c", access: "rwm" },
    { allow: true, type: "b", access: "m" },
  ],
};

const PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin";

function capabilitySets(names: readonly string[]): JsonObject {
  const list = names.map((name) => `CAP_${name}`);
  return { bounding: list, effective: list, permitted: list };
}

/** runc fails if asked for one that this computer's root lacks. */
function hostCapabilities(): string[] {
  const bounding = BigInt(`0x${/^CapBnd:\s*(\w+)/m.exec(readFileSync("/proc/self/status", "utf8"))?.[1]}`);
  return CAPABILITIES.filter((name, bit) => (bounding >> BigInt(bit)) & 1n && !WITHHELD.includes(name));
}

function mount(type: string, destination: string, ...options: string[]): JsonObject {
  return { type, source: type, destination, options };
}

/** The runtime configuration of a host: a whole system that can change nothing kernel-wide by accident. */
export function hostSpec(cgroup: string, disk: string, { name: hostname, memoryMiB }: SandboxHost): JsonObject {
  const v1 = !hasCgroupV2();
  return {
    ociVersion: "1.0.2",
    hostname,
    root: { path: "rootfs" },
    process: {
      user: { uid: 0, gid: 0 },
      cwd: "/",
      args: ["/bin/sh", INIT, ...(v1 ? ["systemd.unified_cgroup_hierarchy=0"] : [])],
      env: [PATH, "container=other", ...(v1 ? ["SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1"] : [])],
      capabilities: capabilitySets(hostCapabilities()),
    },
    mounts: [
      mount("proc", "/proc", "nosuid", "noexec", "nodev"),
      mount("tmpfs", "/dev", "nosuid", "mode=755", "size=64m"),
      mount("devpts", "/dev/pts", "nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620", "gid=5"),
      mount("tmpfs", "/dev/shm", "nosuid", "nodev", "mode=1777"),
      mount("mqueue", "/dev/mqueue", "nosuid", "noexec", "nodev"),
      mount("tmpfs", "/run", "nosuid", "nodev", "mode=755"),
      mount("sysfs", "/sys", "nosuid", "noexec", "nodev", "ro"),
      mount("cgroup", "/sys/fs/cgroup", "nosuid", "noexec", "nodev", "rw"),
      ...PLAIN_FOLDERS.map((name) => ({ ...mount("bind", `/var/lib/${name}`, "bind"), source: `${disk}/${name}` })),
    ],
    linux: {
      namespaces: ["pid", "ipc", "uts", "mount", "cgroup", "network"].map((type) => ({ type })),
      cgroupsPath: cgroupsPath(cgroup),
      resources: {
        memory: { limit: memoryMiB * 2 ** 20 },
        pids: { limit: PIDS_LIMIT },
        devices: v1 ? NO_DISKS.v1 : NO_DISKS.v2,
      },
      readonlyPaths: ["/proc/sys", "/proc/bus", "/proc/fs", "/proc/irq"],
      maskedPaths: ["/proc/sysrq-trigger", "/proc/kcore", "/proc/acpi", "/proc/scsi", "/sys/firmware"],
    },
  };
}

export interface Forwarding {
  readonly loopbackPort: number;
  /** `address:port` in the sandbox. */
  readonly target: string;
  readonly protocol?: "tcp" | "udp";
}

/**
 * The runtime configuration of the relay that publishes ports. It listens on this computer's loopback and connects
 * from the sandbox's network, so this computer needs no link, route or firewall rule.
 */
export function relaySpec(cgroup: string, tree: string, network: string, ports: readonly Forwarding[]): JsonObject {
  const relays = ports.map(({ loopbackPort, target, protocol }) =>
    protocol === "udp"
      ? `socat --experimental -b 65536 -T 60 UDP4-LISTEN:${loopbackPort},bind=127.0.0.1,fork,reuseaddr UDP:${target},netns=sandbox &`
      : `socat --experimental -b 262144 TCP4-LISTEN:${loopbackPort},bind=127.0.0.1,fork,reuseaddr,nodelay,backlog=128 ` +
        `TCP:${target},netns=sandbox,nodelay,connect-timeout=2,keepalive,keepidle=5,keepintvl=2,keepcnt=3 &`,
  );
  return {
    ociVersion: "1.0.2",
    root: { path: tree, readonly: true },
    process: {
      user: { uid: 0, gid: 0 },
      cwd: "/",
      args: ["/bin/bash", "-c", `${relays.join("\n")}\nwait -n`],
      env: [PATH],
      noNewPrivileges: true,
      capabilities: capabilitySets(["SYS_ADMIN", "NET_BIND_SERVICE"]),
    },
    mounts: [
      mount("proc", "/proc", "nosuid", "noexec", "nodev", "ro"),
      mount("tmpfs", "/dev", "nosuid", "mode=755", "size=1m"),
      mount("tmpfs", "/run", "nosuid", "nodev", "mode=755", "size=1m"),
      { ...mount("bind", "/run/netns/sandbox", "bind"), source: network },
    ],
    linux: {
      namespaces: ["pid", "ipc", "uts", "mount"].map((type) => ({ type })),
      cgroupsPath: cgroupsPath(cgroup),
      resources: { memory: { limit: 512 * 2 ** 20 }, pids: { limit: 1024 } },
    },
  };
}
