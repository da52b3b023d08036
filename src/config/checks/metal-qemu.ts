import { familyOf } from "../../net/address.ts";
import { cidrContains, cidrsOverlap, nthAddress, parseCidr } from "../../net/cidr.ts";
import { bootOf } from "../boot.ts";
import { type Cluster, listOf } from "../cluster.ts";
import { declaredMachines } from "../expand.ts";
import { STREAMS } from "../first-boot.ts";
import { LIMITS } from "../limits.ts";
import { osOf, usesIgnition } from "../os.ts";
import { platformTraits } from "../platforms/index.ts";
import { alternatives, type Problem } from "../problem.ts";
import { type Check, conflict, machineCount } from "./check.ts";

export const metalAndQemuChecks: readonly Check[] = [
  { needs: ["platform", "machines", "pools", "groups", "machineDefaults"], problems: systems },
  { needs: ["platform", "machines", "pools"], problems: metal },
  { needs: ["platform", "machines", "pools", "network"], problems: qemu },
];

function* systems(cluster: Cluster): Iterable<Problem> {
  if (machineCount(cluster) > LIMITS.machines) return;
  const { type } = cluster.platform;
  const distinct = new Map(declaredMachines(cluster).map((machine) => [JSON.stringify(machine.settings.os), machine]));
  for (const { name, pool, settings } of distinct.values()) {
    const os = osOf(settings);
    const section = pool ? "pools" : "machines";
    const path = [section, cluster[section].findIndex((entry) => entry.name === (pool ?? name))];
    if (!usesIgnition(os)) {
      if (!platformTraits(type).installsOs) continue;
      yield conflict(path, `has os.name ${os.name}, which ${type} cannot install`, "Use fedora-coreos or flatcar.");
    } else if (!STREAMS[os.name].includes(os.stream)) {
      yield conflict(
        path,
        `has os.stream ${os.stream}, which ${os.name} lacks`,
        `Use ${alternatives(STREAMS[os.name])}.`,
      );
    }
  }
}

function* metal({ platform, machines }: Cluster): Iterable<Problem> {
  const fix = "On platform metal, a machine is known by the MAC address of the card that it boots from.";
  for (const [index, { mac }] of platform.metal ? machines.entries() : []) {
    if (mac === undefined) yield conflict(["machines", index, "mac"], "is missing", fix, "config.missing");
  }
}

function* qemu(cluster: Cluster): Iterable<Problem> {
  const { platform, network, controlPlane } = cluster;
  if (!platform.qemu) return;
  const { subnet, bridge, libvirt } = platform.qemu;
  const at = (key: string): string[] => ["platform", "qemu", key];
  const unsupported = (path: string[], what: string, fix: string): Problem =>
    conflict(path, `${what} on qemu is not in this version of Bootkeel`, fix, "config.unsupported");
  if (libvirt && !bridge)
    yield conflict(at("libvirt"), "needs bridge", "Name a libvirt network's bridge, and its subnet.");
  if (controlPlane.vip && !bridge) {
    yield conflict(
      ["controlPlane", "vip"],
      "cannot be reached on the VMs' private network",
      "Set platform.qemu.bridge.",
    );
  }
  if (bootOf(cluster).secrets === "server") yield unsupported(["boot", "secrets"], "server", "Use ssh.");
  if (cluster.pools.some(({ join }) => join)) yield unsupported(["pools"], "with join", "Take join out.");
  const ranges = [...listOf(network.podCIDR), ...listOf(network.serviceCIDR)];
  if ([subnet, ...ranges].some((range) => familyOf(range) === 6)) {
    yield unsupported(familyOf(subnet) === 6 ? at("subnet") : ["network"], "with IPv6", "Use IPv4 ranges.");
    return;
  }
  const overlapped = ranges.find((range) => cidrsOverlap(range, subnet));
  if (overlapped) yield conflict(at("subnet"), `overlaps ${overlapped}`, "Choose another range.", "config.overlap");
  const { size } = parseCidr(subnet);
  if (size < machineCount(cluster) + (size >= 256n ? 13 : 4)) {
    yield conflict(at("subnet"), "is too small for the machines", "Widen it.");
    return;
  }
  const kept = [0, 1].map((n) => nthAddress(subnet, n));
  for (const [index, { address }] of cluster.machines.entries()) {
    for (const one of listOf(address).filter((each) => !cidrContains(subnet, each) || kept.includes(each))) {
      const fix = "Leave it out, or choose one there.";
      yield conflict(["machines", index, "address"], `${one} is no machine's address in ${subnet}`, fix);
    }
  }
}
