import { familyOf } from "../../net/address.ts";
import { cidrContains, cidrsOverlap, parseCidr, subnetCount } from "../../net/cidr.ts";
import { type Cluster, listOf, podFamilies } from "../cluster.ts";
import { LIMITS } from "../limits.ts";
import { platformTraits } from "../platforms/index.ts";
import { type Path, type Problem, pathText } from "../problem.ts";
import type { OneOrTwo } from "../scalars.ts";
import { dnsProblems } from "../settings/dns.ts";
import { type Check, conflict, machineCount, warning } from "./check.ts";

export const networkChecks: readonly Check[] = [
  { needs: ["network"], problems: rangeShapes },
  { needs: ["network"], problems: provider },
  { needs: ["network"], problems: overlaps },
  { needs: ["network"], problems: nodeRanges },
  { needs: ["network"], problems: addresses },
  { needs: ["network"], problems: dnsProblems },
  { needs: ["network", "platform"], problems: sandboxSubnets },
];

const PODS: Path = ["network", "podCIDR"];
const SERVICES: Path = ["network", "serviceCIDR"];
const SUBNETS: Path = ["platform", "sandbox", "subnets"];

function familiesText(value: OneOrTwo): string {
  return listOf(value)
    .map((one) => `IPv${familyOf(one)}`)
    .join(" then ");
}

function clusterRanges({ network }: Cluster): (readonly [Path, string])[] {
  return [
    ...listOf(network.podCIDR).map((range) => [PODS, range] as const),
    ...listOf(network.serviceCIDR).map((range) => [SERVICES, range] as const),
  ];
}

function* rangeShapes({ network }: Cluster): Iterable<Problem> {
  const [pods, services] = [familiesText(network.podCIDR), familiesText(network.serviceCIDR)];
  if (pods !== services) {
    const fix = "Give both the same families in the same order, or leave serviceCIDR out.";
    yield conflict(SERVICES, `is ${services}, but network.podCIDR is ${pods}`, fix);
  }
  for (const range of listOf(network.serviceCIDR)) {
    const { family, prefix } = parseCidr(range);
    // The API server allocates from at most 20 bits, and cluster DNS takes the tenth address.
    const [widest, narrowest] = family === 4 ? [12, 28] : [108, 124];
    const fix = `Use a prefix length from /${widest} to /${narrowest}.`;
    if (prefix < widest) yield conflict(SERVICES, `${range} is too large for the API server`, fix);
    if (prefix > narrowest) yield conflict(SERVICES, `${range} is too small to hold cluster DNS`, fix);
  }
  if (network.mtu !== undefined && network.mtu < 1280 && pods.includes("IPv6")) {
    yield conflict(["network", "mtu"], `${network.mtu} is too small for IPv6`, "Use 1280 or more.");
  }
}

function* provider({ network }: Cluster): Iterable<Problem> {
  for (const key of ["kubeProxyReplacement", "values"] as const) {
    if (!network[key] || network.provider === "cilium") continue;
    if (key === "kubeProxyReplacement" && network.provider === "none") continue;
    yield conflict(["network", key], "is only for Cilium", "Set network.provider to cilium, or leave the key out.");
  }
  if (network.patches?.length && ["builtin", "none"].includes(network.provider)) {
    yield conflict(["network", "patches"], `has no objects to change with ${network.provider}`, "Leave the key out.");
  }
  if (network.provider !== "flannel") return;
  const fix = "If you need policies, use builtin, calico or cilium.";
  yield warning(["network", "provider"], "is flannel, which enforces no NetworkPolicy", fix);
  if (familiesText(network.podCIDR) === "IPv6 then IPv4") {
    const message = "has IPv6 first, but in dual stack flannel finds its interface by the IPv4 address";
    yield conflict(PODS, message, "Put IPv4 first, or use another provider.");
  }
}

function* overlaps(cluster: Cluster): Iterable<Problem> {
  const subnets = cluster.platform.sandbox?.subnets ?? [];
  const ranges = [...clusterRanges(cluster), ...subnets.slice(0, 256).map((subnet) => [SUBNETS, subnet] as const)];
  for (const [index, [path, range]] of ranges.entries()) {
    const [otherPath, other] = ranges.slice(0, index).find(([, earlier]) => cidrsOverlap(range, earlier)) ?? [];
    if (!otherPath || !other) continue;
    const verb = parseCidr(range).size < parseCidr(other).size ? "lies inside" : "overlaps";
    const example = familyOf(range) === 4 ? "10.244.0.0/16 and 10.96.0.0/12" : "fd00:10:244::/56 and fd00:10:96::/112";
    const fix = `Pods, Services and machines need separate ranges. For pods and Services, try ${example}.`;
    yield conflict(path, `${range} ${verb} ${pathText(otherPath)} ${other}`, fix, "config.overlap");
  }
}

function* nodeRanges(cluster: Cluster): Iterable<Problem> {
  const nodes = Math.max(1, machineCount(cluster));
  // Too many machines is an error of its own.
  if (nodes > LIMITS.machines) return;
  for (const range of listOf(cluster.network.podCIDR)) {
    const key = familyOf(range) === 4 ? "ipv4" : "ipv6";
    const prefix = cluster.network.nodePrefix[key];
    const room = subnetCount(range, prefix);
    if (room >= nodes) continue;
    const needed = prefix - Math.ceil(Math.log2(nodes));
    // No private range is wider than a /8.
    const fix = `${needed >= 8 ? `Widen it to /${needed}, or raise` : "Raise"} network.nodePrefix.${key}.`;
    yield conflict(PODS, `${range} holds ${room} node ranges of /${prefix}, and the machines need ${nodes}`, fix);
  }
}

function* addresses(cluster: Cluster): Iterable<Problem> {
  const families = podFamilies(cluster.network);
  for (const [path, value] of addressUses(cluster)) {
    for (const address of listOf(value)) {
      const [rangePath, range] = clusterRanges(cluster).find(([, cidr]) => cidrContains(cidr, address)) ?? [];
      if (!rangePath) continue;
      const fix = `Choose a ${rangePath.at(-1)} that no machine's network uses.`;
      yield conflict(path, `${address} lies inside ${pathText(rangePath)} ${range}`, fix, "config.overlap");
    }
    const given = listOf(value).map(familyOf);
    const needsAll = path[0] === "machines" && platformTraits(cluster.platform.type).listsAddresses;
    if (given.some((family) => !families.includes(family)) || (needsAll && given.length < families.length)) {
      const message = `is ${familiesText(value)}, but network.podCIDR is ${familiesText(cluster.network.podCIDR)}`;
      yield conflict(path, message, "Machines need one address in each of the pod network's families, and no other.");
    }
  }
}

function addressUses({ machines, controlPlane }: Cluster): (readonly [Path, OneOrTwo])[] {
  return [
    ...machines.flatMap(({ address }, index) => (address ? [[["machines", index, "address"], address] as const] : [])),
    ...(controlPlane.vip ? [[["controlPlane", "vip"], controlPlane.vip] as const] : []),
  ];
}

function* sandboxSubnets(cluster: Cluster): Iterable<Problem> {
  if (!cluster.platform.sandbox) return;
  const { subnets } = cluster.platform.sandbox;
  for (const family of podFamilies(cluster.network)) {
    if (subnets.some((subnet) => familyOf(subnet) === family)) continue;
    yield conflict(
      SUBNETS,
      `has no IPv${family} subnet, which network.podCIDR needs`,
      "Add one, or leave the key out.",
    );
  }
  for (const [path, value] of addressUses(cluster)) {
    for (const address of listOf(value).filter((one) => !subnets.some((subnet) => cidrContains(subnet, one)))) {
      const fix = `Use an address in ${subnets.join(" or ")}, or add its subnet to platform.sandbox.subnets.`;
      yield conflict(path, `${address} is in none of the sandbox's subnets`, fix);
    }
  }
}
