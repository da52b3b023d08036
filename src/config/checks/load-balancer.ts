import { spansOf, spansOverlap } from "../../net/span.ts";
import { type Cluster, listOf, podFamilies } from "../cluster.ts";
import { isCloudType } from "../platforms/index.ts";
import type { Problem } from "../problem.ts";
import { type Check, conflict } from "./check.ts";

const PATH = ["addons", "loadBalancer"];
const RESERVED = ["0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3", "::/64", "fe80::/10", "ff00::/8"];

export const loadBalancerCheck: Check = {
  needs: ["addons", "platform", "network", "machines", "controlPlane"],
  problems: loadBalancerProblems,
};

function* loadBalancerProblems(cluster: Cluster): Iterable<Problem> {
  const { addons, network, machines, controlPlane } = cluster;
  if (!addons.loadBalancer) return;
  if (isCloudType(cluster.platform.type)) {
    yield conflict(
      PATH,
      "cannot move addresses on a cloud's network",
      "Turn on the cloud's controllerManager instead.",
    );
    return;
  }
  const families = podFamilies(network);
  const taken = [
    ...machines.flatMap(({ name, address = [] }) => [address].flat().map((one) => [one, `${name}'s address`])),
    ...(controlPlane.vip ? [[controlPlane.vip, "controlPlane.vip"]] : []),
    ...listOf(network.podCIDR).map((range) => [range, "network.podCIDR"]),
    ...listOf(network.serviceCIDR).map((range) => [range, "network.serviceCIDR"]),
    ...RESERVED.map((range) => [range, "the reserved range"]),
  ];
  for (const [index, span] of spansOf(addons.loadBalancer.addresses).entries()) {
    const path = [...PATH, "addresses", index];
    if (!families.includes(span.family)) {
      yield conflict(path, `is IPv${span.family}, and no Service is`, "Use the family of network.podCIDR.");
    }
    const [used, user] = taken.find(([text = ""]) => spansOf([text]).some((each) => spansOverlap(each, span))) ?? [];
    if (used) {
      const fix = "Use addresses of the machines' network that nothing else has, and that no DHCP server gives out.";
      yield conflict(path, `overlaps ${user} ${used}`, fix, "config.overlap");
    }
  }
}
