import { constants } from "node:fs";
import { join } from "node:path";
import { OWN_ARCH } from "../../base/arch.ts";
import { sha256 } from "../../base/digest.ts";
import { BootkeelError } from "../../base/errors.ts";
import { mayAccess } from "../../base/files.ts";
import { findProgram } from "../../base/find-program.ts";
import { runLocal } from "../../base/process.ts";
import type { QemuSettings } from "../../config/cluster.ts";
import type { Os } from "../../config/os.ts";
import { SYSTEMS } from "../../config/os.ts";
import { lastLines } from "../../host/checked.ts";

export interface Vm {
  /** Unique on this computer. */
  readonly id: string;
  /** Holds all of its files. */
  readonly folder: string;
  /** Of its card on the cluster's network. */
  readonly mac: string;
}

export interface VmShape extends Vm {
  readonly architecture: Os["architecture"];
  readonly kvm: boolean;
  /** Its ports that this computer must reach. */
  readonly ports: readonly number[];
}

/** Runs VMs: QEMU itself, or libvirt. */
export interface Runner {
  isRunning(vm: Vm): Promise<boolean>;
  start(vm: VmShape): Promise<void>;
  /** Cuts its power, and forgets it. Its folder stays. */
  remove(vm: Vm): Promise<void>;
}

export const FW_CFG_NAMES = Object.values(SYSTEMS).map(({ fwCfgName }) => fwCfgName);
/** In QEMU's words. Both systems need x86-64-v2, and emulating a newer processor is slower. */
export const PROCESSORS = {
  amd64: { arch: "x86_64", emulated: "Westmere" },
  arm64: { arch: "aarch64", emulated: "cortex-a72" },
} as const;

/** In QEMU's options a comma is written twice. */
export const escaped = (path: string): string => path.replaceAll(",", ",,");

export function filesOf({ folder }: Vm): Readonly<Record<"disk" | "ignition" | "console" | "pid" | "ports", string>> {
  return {
    disk: join(folder, "disk.qcow2"),
    ignition: join(folder, "config.ign"),
    console: join(folder, "console.log"),
    pid: join(folder, "pid"),
    ports: join(folder, "ports.json"),
  };
}

/** With any of these changed, the VMs would not be found or not be reached. */
export function fixedQemuSettings(settings: QemuSettings): Record<string, string> {
  const keys = ["subnet", "bridge", "libvirt", "directory"] as const;
  return Object.fromEntries(keys.map((key) => [`platform.qemu.${key}`, settings[key] ?? "none"]));
}

/** A locally administered address, the same for the same seed. */
export function macFor(seed: string): string {
  return `52${sha256(seed).slice(0, 10).replace(/../g, ":$&")}`;
}

export function usesKvm({ accelerator }: QemuSettings, architecture: Os["architecture"]): boolean {
  if (accelerator !== "auto") return accelerator === "kvm";
  return architecture === OWN_ARCH && mayAccess("/dev/kvm", constants.R_OK | constants.W_OK);
}

const PACKAGES: Readonly<Record<string, string>> = {
  "qemu-img": "qemu-utils",
  virsh: "libvirt-clients",
  xz: "xz-utils",
};

export function requireProgram(name: string): string {
  const path = findProgram(name);
  if (path) return path;
  const fix = `Install it (on Debian, the package ${PACKAGES[name] ?? name.replace(/^(qemu-system)-.*/, "$1")}).`;
  throw new BootkeelError("qemu.program-missing", `there is no ${name} on PATH`, { fix });
}

/** Runs a program that must succeed. `what` completes "could not ...". */
export async function runProgram(name: string, args: readonly string[], what: string, fix?: string): Promise<string> {
  const { code, stdout, stderr } = await runLocal(requireProgram(name), args);
  if (code === 0) return stdout;
  throw new BootkeelError("qemu.command-failed", `could not ${what}`, { evidence: lastLines(stderr), fix });
}
