import { existsSync } from "node:fs";
import { mkdir, readdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { dataDirectory } from "../../base/directories.ts";
import { durationMs } from "../../base/duration.ts";
import { BootkeelError } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { readIfPresent } from "../../base/files.ts";
import { firstBootIgnition } from "../../boot/ignition/first-boot.ts";
import type { QemuSettings } from "../../config/cluster.ts";
import { type Machine, machineLabel } from "../../config/machine.ts";
import { LOGIN_USER, osOf } from "../../config/os.ts";
import { resolvePath } from "../../config/values.ts";
import { lastLines } from "../../host/checked.ts";
import type { Host } from "../../host/host.ts";
import { forgetKey, knownHostsFile, pinnedKey } from "../../host/ssh/known-hosts.ts";
import { sshHost } from "../../host/ssh/ssh-host.ts";
import { hostPort } from "../../net/address.ts";
import { allOrNone, awaitBoot, tryLogin } from "../await-login.ts";
import { type Platform, type PlatformContext, surveyOf } from "../platform.ts";
import { API_PORT, SSH_PORT } from "../ports.ts";
import { placeMachines } from "../sandbox/addresses.ts";
import { ensureKey } from "../sandbox/disk.ts";
import { forwardedPorts } from "./cards.ts";
import { directRunner } from "./direct.ts";
import { baseImage, makeDisk } from "./disk.ts";
import { libvirtRunner } from "./libvirt.ts";
import { networkPart } from "./network.ts";
import { forgetFolder, recordFolder, refuseOtherFolder } from "./record.ts";
import { filesOf, macFor, usesKvm, type Vm } from "./vm.ts";

/** VMs on this computer, each from the OS's image and an Ignition config that it reads through fw_cfg. */
export function qemuPlatform(context: PlatformContext, settings: QemuSettings): Platform {
  const { loaded, clusterId, stateDirectory } = context;
  const home = settings.directory ? resolvePath(loaded, settings.directory) : join(dataDirectory(), "qemu");
  const folder = join(home, clusterId);
  const [identityFile, file] = [join(folder, "key"), knownHostsFile(stateDirectory)];
  const runner = settings.libvirt ? libvirtRunner(settings, settings.libvirt) : directRunner(settings, clusterId);
  const vmOf = ({ name }: { readonly name: string }): Vm => {
    const id = `bootkeel-${clusterId.slice(0, 12)}-${name}`;
    const mac = loaded.cluster.machines.find((each) => each.name === name)?.mac ?? macFor(id);
    return { id, mac, folder: join(folder, "vms", name) };
  };
  const exists = (machine: Machine): boolean => existsSync(filesOf(vmOf(machine)).disk);

  const reach = (machine: Machine, port: number): { host: string; port: number } => {
    if (settings.bridge) return { host: machine.address, port };
    const forwarded = forwardedPorts(vmOf(machine))[port];
    if (forwarded) return { host: "127.0.0.1", port: forwarded };
    const details = { where: machineLabel(machine), fix: "Start it with `bootkeel apply`." };
    throw new BootkeelError("host.unreachable", "the VM has not been started", details);
  };

  const connect = (machine: Machine): Host =>
    sshHost({
      label: machineLabel(machine),
      endpoint: () => {
        const pin = { file, name: machine.name };
        return { ...reach(machine, SSH_PORT), user: LOGIN_USER, identityFile, configFile: "none", pin };
      },
    });

  const make = async (machine: Machine, task: Task): Promise<void> => {
    const vm = vmOf(machine);
    await mkdir(vm.folder, { recursive: true });
    const own = { authorizedKeys: [await ensureKey(identityFile)], extra: [networkPart(machine, vm, settings)] };
    await writeFile(filesOf(vm).ignition, JSON.stringify(await firstBootIgnition(context, machine, own)), {
      mode: 0o600,
    });
    forgetKey({ file, name: machine.name });
    await makeDisk(vm, await baseImage(context, settings, { os: osOf(machine.settings), folder }, task), settings);
  };

  const boot = async (machine: Machine, task: Task): Promise<void> => {
    const [vm, where, { architecture }] = [vmOf(machine), machineLabel(machine), osOf(machine.settings)];
    const ports = machine.role === "control-plane" ? [SSH_PORT, API_PORT] : [SSH_PORT];
    const kvm = usesKvm(settings, architecture);
    if (!(await runner.isRunning(vm))) await runner.start({ ...vm, architecture, kvm, ports });
    const fix = `Its console's output is in ${filesOf(vm).console}.${kvm ? "" : " Without KVM a VM is slow: see platform.qemu.bootTimeout."}`;
    const reason = async (): Promise<string | undefined> => {
      if (await runner.isRunning(vm)) return (await tryLogin(connect(machine), task))?.message;
      const evidence = lastLines((await readIfPresent(filesOf(vm).console).catch(() => "")) ?? "");
      throw new BootkeelError("qemu.vm-ended", "the VM ended while it booted", { where, evidence, fix });
    };
    await awaitBoot({ where, timeoutMs: durationMs(settings.bootTimeout), reason, fix }, task);
  };

  const remove = async (machines: readonly { readonly name: string }[]): Promise<void> => {
    for (const { name } of machines) {
      await runner.remove(vmOf({ name }));
      await rm(vmOf({ name }).folder, { recursive: true, force: true });
      forgetKey({ file, name });
    }
  };

  const { vip } = loaded.cluster.controlPlane;
  return {
    sharesKernel: false,
    ownsMachines: true,
    place: (machines, previous) =>
      placeMachines({ subnets: [settings.subnet], families: [4], reserved: vip ? [vip] : [] }, machines, previous),
    async survey(machines) {
      await refuseOtherFolder(stateDirectory, folder);
      return surveyOf(machines, async (machine) => {
        if (!exists(machine)) return "missing";
        // One that has never answered may still be booting, after a run that was cut short.
        const isUp = pinnedKey({ file, name: machine.name }) && (await runner.isRunning(vmOf(machine)));
        return isUp ? undefined : "stopped";
      });
    },
    async start(machines, task) {
      await recordFolder(stateDirectory, folder);
      // libvirt's QEMU is another user, which must be able to pass through.
      await mkdir(home, { recursive: true });
      await mkdir(folder, { recursive: true, mode: settings.libvirt ? 0o711 : 0o700 });
      for (const machine of machines.filter((each) => !exists(each))) await make(machine, task);
      await allOrNone(machines, task, boot);
    },
    remove,
    async destroy() {
      await refuseOtherFolder(stateDirectory, folder);
      const names = existsSync(join(folder, "vms")) ? await readdir(join(folder, "vms")) : [];
      await remove(names.map((name) => ({ name })));
      await Promise.all([rm(folder, { recursive: true, force: true }), rm(file, { force: true })]);
      await forgetFolder(stateDirectory);
    },
    connect,
    async apiAddress(controller) {
      const { host, port } = reach(controller, API_PORT);
      return hostPort(host, port);
    },
  };
}
