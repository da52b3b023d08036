import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import type { JsonObject } from "../../src/base/json.ts";
import { quoteAll } from "../../src/base/shell.ts";
import { toYaml } from "../../src/base/yaml.ts";
import { osMirror } from "../harness/boot-fixtures.ts";
import { Command } from "../harness/command.ts";
import { installMissing } from "../harness/global-setup.ts";
import { forTest, PlainHosts, Project, scratchDirectory } from "../harness/index.ts";
import { bundle } from "../harness/scratch.ts";
import { MOUNT_WARM, type StandInOs, standInOs, warmDisks } from "../harness/stand-in-os.ts";
import { readyNodes } from "../harness/workload.ts";

const [C1_MAC, VM_MAC, VM_ADDRESS] = ["52:54:00:00:00:01", "52:54:00:00:00:50", "172.31.0.50"];
const OVMF = "/usr/share/ovmf/OVMF.fd";

/** One cluster has one answer to whether it shares a kernel, and its controller is a light host: the VM passes for one. */
const LIKE_A_LIGHT_HOST = toYaml({
  variant: "fcos",
  version: "1.4.0",
  storage: {
    files: [{ path: "/etc/modules-load.d/pods.conf", contents: { inline: "br_netfilter\nnf_conntrack\nvxlan\n" } }],
  },
  systemd: {
    units: [
      {
        name: "light.service",
        enabled: true,
        contents: `[Unit]\nBefore=sshd.service\n[Service]\nType=oneshot\n${MOUNT_WARM.map((line) => `ExecStart=${line}\n`).join("")}ExecStart=mount -o bind,ro /proc/sys/fs/inotify /proc/sys/fs/inotify\n[Install]\nWantedBy=multi-user.target\n`,
      },
    ],
  },
});

let os: StandInOs;

function patientSsh(): string {
  const file = join(scratchDirectory("ssh"), "config");
  writeFileSync(file, "ConnectTimeout 30\n");
  return file;
}

function tied(command: readonly string[]): Command {
  const started = new Command(["setpriv", "--pdeathsig", "KILL", ...command]);
  onTestFinished(async ({ task }) => {
    const { stdout, stderr } = await started.kill();
    if (task.result?.state === "fail") console.error(`${command.join(" ")}\n${(stdout + stderr).slice(-6000)}`);
  });
  return started;
}

/** A computer that boots from the network first. */
function computer(hosts: PlainHosts, tap: string, mac: string, ...more: string[]): Command {
  const qemu = [
    ...["qemu-system-x86_64", "-accel", "tcg", "-cpu", "Westmere", "-m", "2048", "-nodefaults", "-nographic"],
    ...["-serial", "stdio", "-device", "virtio-rng-pci", "-netdev", `tap,id=lan,ifname=${tap},script=no,downscript=no`],
    ...["-device", `virtio-net-pci,netdev=lan,mac=${mac},bootindex=0`, ...more],
  ];
  return tied(
    hosts.onNetwork([
      "sh",
      "-ec",
      `ip tuntap add ${tap} mode tap; ip link set ${tap} master hosts up; exec ${quoteAll(qemu)}`,
    ]),
  );
}

/** The site's own DHCP server, which knows nothing of network boot. */
function siteDhcp(hosts: PlainHosts): Command {
  const dnsmasq = [
    ...["dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--port=0", "--leasefile-ro", "--no-ping"],
    ...[
      "--dhcp-range=172.31.0.100,172.31.0.120",
      `--dhcp-host=${VM_MAC},${VM_ADDRESS}`,
      `--dhcp-option=3,${hosts.gateway}`,
    ],
  ];
  const link = quoteAll(hosts.onNetwork("ip link add dhcp up master hosts type veth peer name eth0 netns".split(" ")));
  return tied([
    "unshare",
    "--net",
    "sh",
    "-ec",
    `${link} $$; ip addr add 172.31.0.2/24 dev eth0; ip link set eth0 up; exec ${quoteAll(dnsmasq)}`,
  ]);
}

/** Platform qemu by itself, on the hosts' network. Each call gives the last action's result. */
function qemuPlatform(
  hosts: PlainHosts,
  qemu: JsonObject,
  machines: JsonObject[],
): { drive(...actions: string[]): Promise<unknown>; folder: string } {
  const folder = scratchDirectory("qemu");
  const driver = bundle("test/harness/platform-driver.ts", join(folder, "driver.mjs"));
  const platform = {
    type: "qemu",
    qemu: { image: os.disk, accelerator: "tcg", cpus: 1, memoryMiB: 2048, directory: "vms", ...qemu },
  };
  const file = {
    apiVersion: "bootkeel/v1",
    kind: "Cluster",
    name: "vms",
    platform,
    machines,
    machineDefaults: { os: { name: "flatcar" } },
  };
  writeFileSync(join(folder, "cluster.yaml"), toYaml(file));
  const drive = async (...actions: string[]): Promise<unknown> => {
    const line = hosts.onNetwork([
      process.execPath,
      driver,
      join(folder, "cluster.yaml"),
      "0123456789abcdef",
      ...actions,
    ]);
    return JSON.parse((await new Command(line).succeeds()).trim().split("\n").at(-1) ?? "");
  };
  onTestFinished(async ({ task }) => {
    const consoles = readdirSync(folder, { recursive: true, encoding: "utf8" }).filter((path) =>
      path.endsWith("console.log"),
    );
    for (const path of task.result?.state === "fail" ? consoles : [])
      console.error(readFileSync(join(folder, path), "utf8").slice(-6000));
    await drive("destroy");
  });
  return { drive, folder: join(folder, "vms/0123456789abcdef") };
}

// The VMs run this computer's programs, and are x86-64 ones.
describe.runIf(process.arch === "x64")("with Debian standing in for the OS", () => {
  beforeAll(async () => {
    const missing = [...(existsSync(OVMF) ? [] : ["ovmf"]), ...(existsSync("/usr/lib/ipxe/ipxe.efi") ? [] : ["ipxe"])];
    expect(installMissing("dnsmasq", "qemu-img", ...missing)).toBe(true);
    os = await standInOs();
  });

  // An emulated control plane takes minutes to start, so both VMs join a light host's.
  test("a blank VM installs by iPXE and then boots from its disk, one of platform qemu reads fw_cfg, and both join", async () => {
    const [hosts, mirror] = await Promise.all([
      PlainHosts.create(["c1"]),
      osMirror({ kernel: os.kernel, initrd: os.initrd, rootfs: os.rootfs }),
    ]);
    onTestFinished(mirror.close);
    await Promise.all([hosts.expose(mirror.port), siteDhcp(hosts).prints(/DHCP, IP range/)]);
    const c1 = { ...hosts.machine("c1", "control-plane"), mac: C1_MAC, ssh: { user: "admin" } };
    const project = forTest(new Project({ machines: [c1] }, hosts));
    const disks = await warmDisks(os, project, "worker");

    const snippets = [{ inline: LIKE_A_LIGHT_HOST }];
    const made = { name: "made", address: "172.31.0.51", mac: "52:54:00:00:00:51" };
    const qemu = qemuPlatform(hosts, { image: disks.installed, bridge: "hosts", subnet: "172.31.0.0/24" }, [
      { ...made, role: "control-plane", snippets },
    ]);
    const kernelArguments = ["console=ttyS0", "quiet", "audit=0", "mitigations=off", "net.ifnames=0"];
    project.write({
      platform: { type: "metal", metal: { dnsmasq: { interface: "hosts" } } },
      kubernetes: { mirrors: mirror.mirrors(`http://${hosts.gateway}:${mirror.port}`) },
      rollout: { patience: "10m" },
      machineDefaults: {
        os: { installDisk: "/dev/vda", kernelArguments },
        ssh: { identityFile: hosts.identityFile, configFile: patientSsh() },
      },
      machines: [
        c1,
        {
          ...made,
          role: "worker",
          os: { authorizedKeys: ["ssh-ed25519 AAAA"] },
          ssh: { identityFile: join(qemu.folder, "key") },
        },
        { name: "vm", role: "worker", address: VM_ADDRESS, mac: VM_MAC, snippets },
      ],
    });
    const serve = await project.start("serve", "--listen", `${hosts.gateway}:8080`);
    await serve.prints(/Listening/);
    const drive = [
      "-drive",
      `file=${disks.blank},format=raw,if=none,id=disk,snapshot=on`,
      "-device",
      "virtio-blk-pci,drive=disk,bootindex=1",
    ];
    const blank = computer(hosts, "vm", VM_MAC, ...drive);
    expect(await qemu.drive("start", "hostname")).toEqual(["made"]);
    await project.apply();

    expect(await readyNodes(project)).toEqual(["c1", "made", "vm"]);
    await serve.prints(/vm boots the installer[\s\S]*vm is installed[\s\S]*vm boots from its disk/);
    await blank.prints(/vm is installed, and boots from its disk/);
    expect(await project.must("ssh", "vm", "--", "hostname; id -un; findmnt -no SOURCE /")).toBe(
      "vm\ncore\n/dev/vda2\n",
    );
    expect(await project.must("machine", "installs")).toContain(`${VM_MAC}  vm: installed\n`);
  });

  test("UEFI firmware gets iPXE over TFTP, and then the installer", async () => {
    const [hosts, mirror] = await Promise.all([
      PlainHosts.create([]),
      osMirror({ kernel: os.kernel, initrd: os.initrd, rootfs: os.initrd }),
    ]);
    onTestFinished(mirror.close);
    await Promise.all([hosts.expose(mirror.port), siteDhcp(hosts).prints(/DHCP, IP range/)]);
    const own = { authorizedKeys: ["ssh-ed25519 AAAA"], kernelArguments: ["console=ttyS0"] };
    const file = {
      platform: { type: "metal", metal: { dnsmasq: { interface: "hosts" } } },
      kubernetes: { source: "upstream", mirrors: mirror.mirrors(`http://${hosts.gateway}:${mirror.port}`) },
      machines: [{ name: "vm", role: "control-plane", address: VM_ADDRESS, mac: VM_MAC, os: own }],
    };
    const serve = await forTest(new Project(file, hosts)).start("serve", "--listen", ":8080");
    await serve.prints(/Listening/);
    // With no option ROM the card has only the firmware's own PXE.
    await computer(hosts, "vm", VM_MAC, "-bios", OVMF, "-global", "virtio-net-pci.romfile=").prints(
      /iPXE[\s\S]*efi: EFI v[\s\S]*Run \/init/,
    );
  });

  test("VMs on qemu's private network reach each other, start again, and leave nothing behind", async () => {
    const hosts = await PlainHosts.create([]);
    onTestFinished(() => hosts.destroy());
    const { drive, folder } = qemuPlatform(hosts, { memoryMiB: 1024 }, [
      { name: "a", role: "control-plane" },
      { name: "b", role: "control-plane" },
    ]);
    expect(await drive("survey")).toEqual({ missing: ["a", "b"], stopped: [] });
    const reach = "for n in 11 12; do ping -qc 1 -w 20 172.29.0.$n >/dev/null && echo $n; done; touch /kept; sync";
    expect(await drive("start", reach)).toEqual(["11\n12", "11\n12"]);
    const ports = await drive("api");
    const pidOf = (name: string): number => Number(readFileSync(join(folder, "vms", name, "pid"), "utf8"));
    process.kill(pidOf("b"), "SIGKILL");
    await expect.poll(() => drive("survey"), { timeout: 30_000 }).toEqual({ missing: [], stopped: ["b"] });
    expect(await drive("start", "ls /kept")).toEqual(["/kept", "/kept"]);
    expect(await drive("api")).toEqual(ports);
    const pids = ["a", "b"].map(pidOf);
    await drive("destroy");
    expect(existsSync(folder)).toBe(false);
    await expect.poll(() => pids.filter((pid) => existsSync(`/proc/${pid}/exe`)), { timeout: 30_000 }).toEqual([]);
  });
});
