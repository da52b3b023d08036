import type { Part } from "../../boot/ignition/merge.ts";
import { inlineFile } from "../../boot/ignition/resource.ts";
import type { File } from "../../boot/ignition/spec.ts";
import type { QemuSettings } from "../../config/cluster.ts";
import type { Machine } from "../../config/machine.ts";
import { installedSystem, osOf, SYSTEMS } from "../../config/os.ts";
import { parseCidr } from "../../net/cidr.ts";
import { gatewayOf } from "../sandbox/addresses.ts";
import { uplinkMac } from "./cards.ts";
import type { Vm } from "./vm.ts";

interface Card {
  readonly name: string;
  readonly mac: string;
  /** With its prefix. Left out, the card uses DHCP. */
  readonly address?: string;
  readonly gateway?: string;
  readonly dns?: readonly string[];
}

const WRITERS = { networkd: forNetworkd, NetworkManager: forNetworkManager };

/** Gives a VM the address that it was placed at, since no DHCP server knows it. */
export function networkPart(machine: Machine, vm: Vm, { subnet, bridge, dns }: QemuSettings): Part {
  const lan = { name: "lan", mac: vm.mac, address: `${machine.address}/${parseCidr(subnet).prefix}` };
  const gateway = gatewayOf(subnet);
  const cards = bridge ? [{ ...lan, gateway, dns: dns ?? [gateway] }] : [lan, { name: "uplink", mac: uplinkMac(vm) }];
  const write = WRITERS[SYSTEMS[installedSystem(osOf(machine.settings))].networkManager];
  return { origin: "platform.qemu", config: { storage: { files: cards.map(write) } } };
}

function forNetworkd({ name, mac, address, gateway, dns = [] }: Card): File {
  const lines = [
    ...["[Match]", `MACAddress=${mac}`, "[Network]", address ? `Address=${address}` : "DHCP=ipv4"],
    ...(gateway ? [`Gateway=${gateway}`] : []),
    ...dns.map((server) => `DNS=${server}`),
  ];
  return inlineFile(`/etc/systemd/network/10-${name}.network`, `${lines.join("\n")}\n`);
}

function forNetworkManager({ name, mac, address, gateway, dns }: Card): File {
  const lines = [
    ...["[connection]", `id=${name}`, "type=ethernet", "[ethernet]", `mac-address=${mac}`, "[ipv4]", "may-fail=false"],
    ...(address ? ["method=manual", `address1=${address}${gateway ? `,${gateway}` : ""}`] : ["method=auto"]),
    ...(dns ? [`dns=${dns.join(";")};`] : []),
  ];
  // NetworkManager ignores a profile that others can read.
  return inlineFile(`/etc/NetworkManager/system-connections/${name}.nmconnection`, `${lines.join("\n")}\n`, 0o600);
}
