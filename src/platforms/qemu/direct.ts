import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { sha256 } from "../../base/digest.ts";
import { BootkeelError } from "../../base/errors.ts";
import { readIfPresent } from "../../base/files.ts";
import type { QemuSettings } from "../../config/metal-qemu.ts";
import { runLocal } from "../../host/local.ts";
import {
  EMULATED_CPU,
  FW_CFG_NAMES,
  filesOf,
  macFor,
  QEMU_ARCH,
  type Runner,
  runProgram,
  type Vm,
  type VmShape,
} from "./vm.ts";

const ARM_FIRMWARE = [
  "/usr/share/qemu-efi-aarch64/QEMU_EFI.fd",
  "/usr/share/edk2/aarch64/QEMU_EFI.fd",
  "/usr/share/qemu/edk2-aarch64-code.fd",
  "/opt/homebrew/share/qemu/edk2-aarch64-code.fd",
];

/** In QEMU's options a comma is written twice. */
const escaped = (path: string): string => path.replaceAll(",", ",,");

/** The card through which a VM on the private network reaches this computer and the outside. */
export const uplinkMac = ({ id }: Vm): string => macFor(`${id} uplink`);

/** QEMU processes that outlive Bootkeel. */
export function directRunner(settings: QemuSettings, clusterId: string): Runner {
  // A port is free only until the next VM takes it.
  const inTurn = pLimit(1);
  return {
    isRunning: async (vm) => (await pidOf(vm)) !== undefined,
    start: (vm) =>
      inTurn(async () => {
        const network = settings.bridge ? await onBridge(vm, settings.bridge) : await onPrivateNetwork(vm, clusterId);
        const fix = vm.kvm ? "If KVM is at fault, set platform.qemu.accelerator to tcg." : undefined;
        const args = [...machineArguments(vm, settings), ...network];
        await runProgram(`qemu-system-${QEMU_ARCH[vm.architecture]}`, args, `start the VM ${vm.id}`, fix);
      }),
    async remove(vm) {
      const pid = await pidOf(vm);
      if (pid) process.kill(pid, "SIGKILL");
      while (await pidOf(vm)) await sleep(50);
    },
  };
}

/** After a reboot of this computer, the number in the file may be another program's. */
async function pidOf(vm: Vm): Promise<number | undefined> {
  const { pid: file } = filesOf(vm);
  const pid = Number(await readIfPresent(file));
  if (!(pid > 1)) return undefined;
  const { stdout } = await runLocal("ps", ["-ww", "-o", "command=", "-p", String(pid)]);
  return stdout.includes(`-name ${vm.id} `) ? pid : undefined;
}

function machineArguments(vm: VmShape, { cpus, memoryMiB }: QemuSettings): string[] {
  const files = filesOf(vm);
  return [
    ...["-name", vm.id, "-daemonize", "-pidfile", files.pid, "-nodefaults", "-display", "none"],
    ...(vm.architecture === "arm64"
      ? ["-machine", "virt,gic-version=max", "-bios", armFirmware()]
      : ["-machine", "q35"]),
    ...(vm.kvm ? ["-accel", "kvm", "-cpu", "host"] : ["-accel", "tcg", "-cpu", EMULATED_CPU[vm.architecture]]),
    ...["-smp", String(cpus), "-m", String(memoryMiB), "-device", "virtio-rng-pci"],
    ...["-chardev", `file,id=console,path=${escaped(files.console)}`, "-serial", "chardev:console"],
    ...["-drive", `file=${escaped(files.disk)},format=qcow2,if=none,id=disk,discard=unmap`],
    ...["-device", "virtio-blk-pci,drive=disk,bootindex=1"],
    ...FW_CFG_NAMES.flatMap((name) => ["-fw_cfg", `name=${name},file=${escaped(files.ignition)}`]),
  ];
}

function armFirmware(): string {
  const path = ARM_FIRMWARE.find((each) => existsSync(each));
  if (path) return path;
  throw new BootkeelError("qemu.program-missing", "there is no UEFI firmware for arm64 VMs", {
    fix: "Install it (the package qemu-efi-aarch64 or edk2-aarch64).",
  });
}

function card(id: string, backend: string, mac: string): string[] {
  return ["-netdev", `${backend},id=${id}`, "-device", `virtio-net-pci,netdev=${id},mac=${mac},romfile=`];
}

/** Root attaches the tap itself. Others need QEMU's helper, and the bridge in its `bridge.conf`. */
async function onBridge(vm: VmShape, bridge: string): Promise<string[]> {
  if (process.getuid?.() !== 0) return card("lan", `bridge,br=${bridge}`, vm.mac);
  const script = join(vm.folder, "attach");
  await writeFile(script, `#!/bin/sh\nexec ip link set "$1" master ${bridge} up\n`, { mode: 0o700 });
  return card("lan", `tap,script=${escaped(script)},downscript=no`, vm.mac);
}

/** The VMs share a multicast group on loopback as their switch, and each has user-mode NAT with forwarded ports. */
async function onPrivateNetwork(vm: VmShape, clusterId: string): Promise<string[]> {
  const before = forwardedPorts(vm);
  const ports: Record<number, number> = {};
  // The same ports again if they are free, so that a kubeconfig keeps working.
  for (const port of vm.ports) ports[port] = await freePort(before[port] ?? 0).catch(() => freePort(0));
  await writeFile(filesOf(vm).ports, JSON.stringify({ version: 1, ports }));
  const forwards = Object.entries(ports).map(([inside, outside]) => `,hostfwd=tcp:127.0.0.1:${outside}-:${inside}`);
  const [a, b, c = 0] = Buffer.from(sha256(clusterId), "hex");
  return [
    ...card("uplink", `user${forwards.join("")}`, uplinkMac(vm)),
    ...card("lan", `socket,mcast=239.192.${a}.${b}:${20000 + c},localaddr=127.0.0.1`, vm.mac),
  ];
}

/** This computer's port on 127.0.0.1 for each of the VM's. */
export function forwardedPorts(vm: Vm): Readonly<Record<number, number>> {
  const { ports: file } = filesOf(vm);
  const { version = 1, ports = {} } = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : {};
  if (version === 1) return ports;
  throw new BootkeelError("qemu.newer-format", "a newer Bootkeel made this VM", {
    where: file,
    fix: "Upgrade Bootkeel.",
  });
}

async function freePort(wanted: number): Promise<number> {
  const server = createServer().listen(wanted, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}
