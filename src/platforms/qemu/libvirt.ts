import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { QemuSettings } from "../../config/cluster.ts";
import { FW_CFG_NAMES, filesOf, PROCESSORS, type Runner, runProgram, type Vm, type VmShape } from "./vm.ts";

/** Persistent domains, named after the cluster's id. */
export function libvirtRunner(settings: QemuSettings, uri: string): Runner {
  const virsh = (what: string, ...args: string[]): Promise<string> =>
    runProgram(
      "virsh",
      ["--quiet", "--connect", uri, ...args],
      what,
      `Check that you may use ${uri}, and that its QEMU may read platform.qemu.directory.`,
    );
  const isListed = async ({ id }: Vm, ...flags: string[]): Promise<boolean> =>
    (await virsh("list libvirt's domains", "list", "--name", ...flags)).split(/\s+/).includes(id);
  const remove = async (vm: Vm): Promise<void> => {
    if (await isListed(vm)) await virsh(`stop the VM ${vm.id}`, "destroy", vm.id);
    if (await isListed(vm, "--all")) await virsh(`remove the VM ${vm.id}`, "undefine", "--nvram", vm.id);
  };
  return {
    isRunning: (vm) => isListed(vm),
    async start(vm) {
      const file = join(vm.folder, "domain.xml");
      await writeFile(file, domainXml(vm, settings));
      // Defined anew, so that it starts with the file's processors and memory.
      await remove(vm);
      await virsh(`define the VM ${vm.id}`, "define", "--validate", file);
      await virsh(`start the VM ${vm.id}`, "start", vm.id);
    },
    remove,
  };
}

function domainXml(vm: VmShape, { cpus, memoryMiB, bridge = "" }: QemuSettings): string {
  const text = (value: string): string => value.replace(/[<>&"']/g, (character) => `&#${character.charCodeAt(0)};`);
  const files = filesOf(vm);
  const { arch, emulated } = PROCESSORS[vm.architecture];
  const arm = vm.architecture === "arm64";
  return `<domain type="${vm.kvm ? "kvm" : "qemu"}">
  <name>${vm.id}</name>
  <memory unit="MiB">${memoryMiB}</memory>
  <vcpu>${cpus}</vcpu>
  <os${arm ? ' firmware="efi"' : ""}><type arch="${arch}" machine="${arm ? "virt" : "q35"}">hvm</type></os>
  <features><acpi/></features>
  ${vm.kvm ? '<cpu mode="host-passthrough"/>' : `<cpu mode="custom" check="none"><model>${emulated}</model></cpu>`}
  <sysinfo type="fwcfg">${FW_CFG_NAMES.map((name) => `<entry name="${name}" file="${text(files.ignition)}"/>`).join("")}</sysinfo>
  <devices>
    <disk type="file" device="disk">
      <driver name="qemu" type="qcow2" discard="unmap"/><source file="${text(files.disk)}"/><target dev="vda" bus="virtio"/>
    </disk>
    <interface type="bridge"><source bridge="${bridge}"/><mac address="${vm.mac}"/><model type="virtio"/><rom enabled="no"/></interface>
    <serial type="file"><source path="${text(files.console)}"/></serial>
    <rng model="virtio"><backend model="random">/dev/urandom</backend></rng>
  </devices>
</domain>
`;
}
