import { address, addressRange, url } from "./addresses.ts";
import { mapping, words } from "./collections.ts";
import { duration, localPath } from "./common.ts";
import { choice, form, refuse, wholeNumber } from "./scalars.ts";

const linkName = form("an interface's name", "Write it as `ip link` shows it.", /^\w[\w.-]{0,14}$/);

/** It goes into boot scripts and kernel arguments, and iPXE as usually built has no TLS. */
const plainOrigin = url("http").transform((value, context) =>
  /^http:\/\/[\w.:[\]-]+\/?$/.test(value)
    ? value.replace(/\/$/, "")
    : refuse(context, "has more than a host and a port", "Write it like http://192.0.2.1:8080."),
);

export const metalSettings = mapping({
  url: plainOrigin
    .optional()
    .describe("Where machines reach `serve` or your own Matchbox. `serve` otherwise goes by each request's address."),
  matchbox: localPath.optional().describe("A Matchbox data folder, served to machines that are not in this file."),
  dnsmasq: mapping({
    interface: linkName.describe("This computer's interface on the machines' network."),
    ipxe: localPath
      .optional()
      .describe("A folder with `undionly.kpxe`, `ipxe.efi` and `ipxe-arm64.efi`. The default is the `ipxe` package's."),
  })
    .optional()
    .describe("Makes `serve` run dnsmasq for proxy DHCP and TFTP. Your own DHCP server still gives the addresses."),
  installTimeout: duration.prefault("30m").describe("How long `apply` waits for a new machine to answer."),
});

export const qemuSettings = mapping({
  image: localPath.optional().describe("A raw or qcow2 disk image that runs Ignition, in place of the OS's own."),
  cpus: wholeNumber(1, 256).prefault(2).describe("Each VM's processors."),
  memoryMiB: wholeNumber(1024, 1_048_576).prefault(4096).describe("Each VM's memory."),
  diskGiB: wholeNumber(4, 65_536).prefault(20).describe("Each VM's disk, which takes space only as it fills."),
  accelerator: choice(["auto", "kvm", "tcg"]).prefault("auto").describe("`auto`: KVM where it can be used."),
  subnet: addressRange
    .prefault("172.29.0.0/24")
    .describe("The VMs' IPv4 network. On a bridge, its first address is their gateway."),
  bridge: linkName.optional().describe("A bridge for the VMs. Without one they get a private network, with no root."),
  dns: words(address).optional().describe("Name servers for VMs on a bridge. The default is the gateway."),
  libvirt: form("a libvirt URI on this computer", "Write it like qemu:///system.", /^qemu:\/\/\/\S+$/)
    .optional()
    .describe("Runs the VMs under this libvirt connection, such as `qemu:///system`. It needs `bridge`."),
  directory: localPath.optional().describe("Where the VMs' disks go. The default is under `XDG_DATA_HOME`."),
  bootTimeout: duration.prefault("10m").describe("How long a VM may take to answer."),
});
