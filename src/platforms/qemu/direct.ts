import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { BootkeelError } from "../../base/errors.ts";
import { readIfPresent } from "../../base/files.ts";
import { runLocal } from "../../base/process.ts";
import type { QemuSettings } from "../../config/cluster.ts";
import { onBridge, onPrivateNetwork } from "./cards.ts";
import { escaped, FW_CFG_NAMES, filesOf, PROCESSORS, type Runner, runProgram, type Vm, type VmShape } from "./vm.ts";

const ARM_FIRMWARE = [
  "/usr/share/qemu-efi-aarch64/QEMU_EFI.fd",
  "/usr/share/edk2/aarch64/QEMU_EFI.fd",
  "/usr/share/qemu/edk2-aarch64-code.fd",
  "/opt/homebrew/share/qemu/edk2-aarch64-code.fd",
];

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
        await runProgram(`qemu-system-${PROCESSORS[vm.architecture].arch}`, args, `start the VM ${vm.id}`, fix);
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
    ...(vm.kvm ? ["-accel", "kvm", "-cpu", "host"] : ["-accel", "tcg", "-cpu", PROCESSORS[vm.architecture].emulated]),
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
