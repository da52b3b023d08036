import { existsSync, readFileSync } from "node:fs";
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

export const VM_ADDRESS = "172.31.0.50";

const FILES = {
  "/etc/hostname": "vm\n",
  "/etc/hosts": "127.0.0.1 localhost\n127.0.1.1 vm\n",
  "/etc/fstab": "/dev/vda / ext4 defaults 0 0\n",
  "/etc/systemd/network/lan.network": `[Match]\nName=eth0\n[Network]\nAddress=${VM_ADDRESS}/24\nGateway=172.31.0.1\nIPv6AcceptRA=no\n`,
  "/etc/resolv.conf": "nameserver 172.31.0.1\n",
  "/etc/sudoers.d/admin": "admin ALL=(ALL) NOPASSWD: ALL\n",
};

const UNNEEDED = ["getty.target", "timers.target", "e2scrub_reap.service", "ldconfig.service"];

/** With fixed addresses, QEMU translates a program once and not at each start. */
export const CHEAP_TO_EMULATE = "mitigations=off norandmaps nokaslr init_on_alloc=0 cryptomgr.notests tsc=reliable";

export interface VmOptions {
  /** A release of Debian other than the hosts'. */
  readonly suite?: string;
  /** Debian's, beyond the base system. */
  readonly packages?: readonly string[];
  /** Runs last in the folder that becomes the disk, on this computer. `chroot .` runs the system's own programs. */
  readonly prepare?: string;
  readonly diskGiB?: number;
  readonly memoryMiB?: number;
  readonly kernelArguments?: readonly string[];
  /** Its clock counts its instructions, so no wait inside it runs out on a busy computer. It falls behind ours. */
  readonly ownTime?: boolean;
}

/** Debian with its cloud kernel, as a folder. */
export async function vmRoot(packages: readonly string[] = [], suite: string = SYSTEM.suite): Promise<string> {
  if (!installMissing("qemu-system-x86_64", "mkfs.ext4")) throw new Error("QEMU could not be installed");
  const own = ["linux-image-cloud-amd64", "udev", "kmod", "runc"];
  const system = { ...SYSTEM, suite, packages: [...SYSTEM.packages, ...own, ...packages] };
  const root = cachedLayer("vm-root", system);
  if (!existsSync(root)) await buildLayer(root, await bootstrapScript(system), "build the VM's system", quietTask);
  return root;
}

/** A `prepare` script that adds Node.js and the hosts' tree, so that `user` can start a sandbox inside. */
export async function sandboxInside(user: "root" | "admin" = "root"): Promise<string> {
  const tree = await baseTree(quietTask);
  const cache = user === "root" ? "root/.cache" : "home/admin/.cache";
  return `mkdir -p ${cache}/bootkeel/sandbox; chroot . chown -R ${user}: ${cache}
    cp -a ${quote(tree)} ${cache}/bootkeel/sandbox/${basename(tree)}; cp ${quote(process.execPath)} usr/local/bin/node`;
}

/** A folder with a disk, its kernel and initrd, and the key of `root` and of the sudo user `admin`. */
export async function vmImage({ suite, packages, prepare = "", diskGiB = 12 }: VmOptions = {}): Promise<string> {
  const script = `ssh-keygen -q -t ed25519 -N '' -f key; cp -a ${quote(await vmRoot(packages, suite))} root; cd root
    rm -f etc/hostname etc/resolv.conf
    ${writeFilesScript(FILES)}
    chroot . systemctl --quiet enable systemd-networkd
    chroot . systemctl --quiet mask ${UNNEEDED.join(" ")}
    chroot . useradd --create-home --shell /bin/bash --password '*' admin
    for home in root home/admin; do mkdir -p $home/.ssh; cp ../key.pub $home/.ssh/authorized_keys; done
    (${prepare || ":"}
    )
    cp boot/vmlinuz-* ../kernel; cp boot/initrd.img-* ../initrd
    cd ..; mkfs.ext4 -q -E assume_storage_prezeroed=1 -d root disk ${diskGiB}G; rm -rf --one-file-system root`;
  const image = cachedLayer("vm", script);
  if (!existsSync(image)) await buildLayer(image, script, "build the VM's disk", quietTask);
  return image;
}

/** An emulated x86-64 computer with a kernel of its own, on a network with no way out. Its disk is thrown away. */
export class Vm {
  /** The network that it is on, for a `Project`. */
  readonly network: PlainHosts;
  readonly identityFile: string;
  readonly #qemu: Command;
  readonly #directory = scratchDirectory("vm");

  private constructor(network: PlainHosts, image: string, options: VmOptions) {
    const { memoryMiB = 4096, kernelArguments = [], ownTime } = options;
    this.network = network;
    this.identityFile = `${image}/key`;
    const append = ["root=/dev/vda rw console=ttyS0 net.ifnames=0 quiet", CHEAP_TO_EMULATE, ...kernelArguments];
    const qemu = [
      ...["qemu-system-x86_64", "-accel", "tcg", "-cpu", "Westmere", "-m", `${memoryMiB}`],
      // Counting instructions takes one thread.
      ...(ownTime ? ["-smp", "1", "-icount", "shift=0"] : ["-smp", "2"]),
      ...["-nodefaults", "-display", "none", "-serial", `file:${this.#directory}/console`, "-device", "virtio-rng-pci"],
      ...["-kernel", `${image}/kernel`, "-initrd", `${image}/initrd`, "-append", append.join(" ")],
      ...["-drive", `file=${image}/disk,format=raw,if=virtio,snapshot=on,cache=unsafe`],
      ...["-nic", "tap,ifname=vm,script=no,downscript=no,model=virtio-net-pci"],
    ];
    this.#qemu = new Command(network.onNetwork(["setpriv", "--pdeathsig", "KILL", ...qemu]));
  }

  static async start(options: VmOptions = {}): Promise<Vm> {
    const [image, network] = await Promise.all([vmImage(options), PlainHosts.create([])]);
    const tap = "ip tuntap add vm mode tap && ip link set vm master hosts up";
    await new Command(network.onNetwork(["sh", "-c", tap])).succeeds();
    const vm = new Vm(network, image, options);
    await vm.#boots("true");
    return vm;
  }

  /** What the serial console has shown, over all boots. The kernel argument `loglevel=7` makes that all of its log. */
  get console(): string {
    return readFileSync(join(this.#directory, "console"), "utf8");
  }

  /** The parts of a cluster file for one controller on it. */
  get cluster(): JsonObject {
    return {
      platform: { type: "ssh", ssh: { user: "root", identityFile: this.identityFile, configFile: "/dev/null" } },
      machines: [{ name: "vm", role: "control-plane", address: VM_ADDRESS }],
    };
  }

  /** Starts a script over SSH. */
  spawn(script: string, stdin?: string, user: "root" | "admin" = "root"): Command {
    const options = [
      ...[`UserKnownHostsFile=${this.#directory}/known_hosts`, "StrictHostKeyChecking=accept-new", "BatchMode=yes"],
      ...["ConnectTimeout=90", "ServerAliveInterval=30", "KexAlgorithms=curve25519-sha256", "LogLevel=ERROR"],
    ].flatMap((each) => ["-o", each]);
    const ssh = ["ssh", "-F", "none", "-i", this.identityFile, ...options, `${user}@${VM_ADDRESS}`, script];
    return new Command(this.network.onNetwork(ssh), { stdin });
  }

  /** Runs a script under `set -e`, and gives its standard output or throws. */
  sh(script: string, stdin?: string, user?: "root" | "admin"): Promise<string> {
    return this.spawn(`set -e\n${script}`, stdin, user).succeeds();
  }

  async reboot(): Promise<void> {
    const bootId = "cat /proc/sys/kernel/random/boot_id";
    const before = await this.sh(
      `${bootId}; systemd-run --quiet --on-active=1 --timer-property=AccuracySec=1 systemctl reboot`,
    );
    await this.#boots(`[ "$(${bootId})" != ${before.trim()} ]`);
  }

  async destroy(): Promise<void> {
    await this.#qemu.kill();
    await this.network.destroy();
  }

  async #boots(test: string): Promise<void> {
    const exited = this.#qemu.succeeds().then(() => Promise.reject(new Error("QEMU ended")));
    const answered = eventually(() => this.sh(test), 900).catch((cause: unknown) => {
      throw new Error(`The VM did not boot. Its console:\n${this.console.slice(-4000)}`, { cause });
    });
    await Promise.race([answered, exited]);
  }
}
