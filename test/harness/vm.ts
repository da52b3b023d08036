import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { quietTask } from "../../src/base/events.ts";
import type { JsonObject } from "../../src/base/json.ts";
import { quote } from "../../src/base/shell.ts";
import { baseTree, SYSTEM } from "../../src/platforms/sandbox/base-tree.ts";
import { bootstrapScript } from "../../src/platforms/sandbox/debian-system.ts";
import { buildLayer, cachedLayer, writeFilesScript } from "../../src/platforms/sandbox/layer.ts";
import { Command, eventually } from "./command.ts";
import { installMissing } from "./global-setup.ts";
import { PlainHosts } from "./plain-hosts.ts";
import { scratchDirectory } from "./scratch.ts";

const ADDRESS = "172.31.0.50";

const FILES = {
  "/etc/hostname": "vm\n",
  "/etc/hosts": "127.0.0.1 localhost\n127.0.1.1 vm\n",
  "/etc/fstab": "/dev/vda / ext4 defaults 0 0\n",
  "/etc/systemd/network/lan.network": `[Match]\nName=eth0\n[Network]\nAddress=${ADDRESS}/24\nGateway=172.31.0.1\nIPv6AcceptRA=no\n`,
  "/etc/resolv.conf": "nameserver 172.31.0.1\n",
};

/** Debian 13 with its cloud kernel, as a folder. */
export async function vmRoot(): Promise<string> {
  if (!installMissing("qemu-system-x86_64", "mkfs.ext4")) throw new Error("QEMU could not be installed");
  const system = { ...SYSTEM, packages: [...SYSTEM.packages, "linux-image-cloud-amd64", "udev", "kmod", "runc"] };
  const root = cachedLayer("vm-root", system);
  if (!existsSync(root)) await buildLayer(root, await bootstrapScript(system), "build the VM's system", quietTask);
  return root;
}

/** A disk with Debian 13 and its cloud kernel, and Node.js, runc and the hosts' tree for a sandbox inside. */
export async function vmImage(): Promise<string> {
  const root = await vmRoot();
  const tree = await baseTree(quietTask);
  const script = `ssh-keygen -q -t ed25519 -N '' -f key; cp -a ${quote(root)} root; cd root
    rm -f etc/hostname etc/resolv.conf
    ${writeFilesScript(FILES)}
    chroot . systemctl --quiet enable systemd-networkd
    mkdir -p root/.ssh root/.cache/bootkeel/sandbox; cp ../key.pub root/.ssh/authorized_keys
    cp -a ${quote(tree)} root/.cache/bootkeel/sandbox/${basename(tree)}; cp ${quote(process.execPath)} usr/local/bin/node
    cp boot/vmlinuz-* ../kernel; cp boot/initrd.img-* ../initrd
    cd ..; mkfs.ext4 -q -d root disk 12G; rm -rf root`;
  const image = cachedLayer("vm", script);
  if (!existsSync(image)) await buildLayer(image, script, "build the VM's disk", quietTask);
  return image;
}

/** An emulated x86-64 computer with a kernel of its own, on a network with no way out. Its disk is thrown away. */
export class Vm {
  /** The network that it is on, for a `Project`. */
  readonly network: PlainHosts;
  readonly #image: string;
  readonly #qemu: Command;
  readonly #knownHosts = join(scratchDirectory("vm"), "known_hosts");

  private constructor(network: PlainHosts, image: string) {
    this.network = network;
    this.#image = image;
    const qemu = [
      ...["qemu-system-x86_64", "-accel", "tcg,thread=multi", "-cpu", "Westmere", "-smp", "2", "-m", "4096"],
      ...["-nodefaults", "-display", "none", "-serial", "stdio", "-device", "virtio-rng-pci"],
      ...["-kernel", `${image}/kernel`, "-initrd", `${image}/initrd`],
      ...["-append", "root=/dev/vda rw console=ttyS0 net.ifnames=0 mitigations=off quiet"],
      ...["-drive", `file=${image}/disk,format=raw,if=virtio,snapshot=on`],
      ...["-nic", "tap,ifname=vm,script=no,downscript=no,model=virtio-net-pci"],
    ];
    this.#qemu = new Command(network.onNetwork(["setpriv", "--pdeathsig", "KILL", ...qemu]));
  }

  static async start(): Promise<Vm> {
    const [image, network] = await Promise.all([vmImage(), PlainHosts.create([])]);
    const tap = "ip tuntap add vm mode tap && ip link set vm master hosts up";
    await new Command(network.onNetwork(["sh", "-c", tap])).succeeds();
    const vm = new Vm(network, image);
    const exited = vm.#qemu.succeeds().then(() => Promise.reject(new Error("QEMU ended")));
    await Promise.race([eventually(() => vm.sh("true"), 300), exited]);
    return vm;
  }

  /** The parts of a cluster file for one controller on it. */
  get cluster(): JsonObject {
    return {
      platform: { type: "ssh", ssh: { user: "root", identityFile: `${this.#image}/key`, configFile: "/dev/null" } },
      machines: [{ name: "vm", role: "control-plane", address: ADDRESS }],
    };
  }

  sh(script: string, stdin?: string): Promise<string> {
    const settings = [
      `UserKnownHostsFile=${this.#knownHosts}`,
      "StrictHostKeyChecking=accept-new",
      "ConnectTimeout=20",
    ];
    const options = [...settings, "KexAlgorithms=curve25519-sha256", "BatchMode=yes"].flatMap((each) => ["-o", each]);
    const ssh = ["ssh", "-F", "none", "-i", `${this.#image}/key`, ...options, `root@${ADDRESS}`, `set -e\n${script}`];
    return new Command(this.network.onNetwork(ssh), { stdin }).succeeds();
  }

  async reboot(): Promise<void> {
    const bootId = "cat /proc/sys/kernel/random/boot_id";
    const before = await this.sh(
      `${bootId}; systemd-run --quiet --on-active=1 --timer-property=AccuracySec=1 systemctl reboot`,
    );
    await eventually(() => this.sh(`[ "$(${bootId})" != ${before.trim()} ]`), 400);
  }

  async destroy(): Promise<void> {
    await this.#qemu.kill();
    await this.network.destroy();
  }
}
