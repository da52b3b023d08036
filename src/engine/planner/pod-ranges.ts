import { BootkeelError } from "../../base/errors.ts";
import { listOf, type Network } from "../../config/cluster.ts";
import { familyOf } from "../../net/address.ts";
import { cidrsOverlap, nthSubnet, subnetCount } from "../../net/cidr.ts";

export type PodRanges = Readonly<Record<string, readonly string[]>>;

/** The only allocator of pod ranges. Those in `taken` never move, and are given to nobody else. */
export function allocatePodRanges(network: Network, names: readonly string[], taken: PodRanges): PodRanges {
  const used = new Set(Object.values(taken).flat());
  const allocators = listOf(network.podCIDR).map((cidr) => freeRanges(cidr, network, used));
  const ranges = { ...taken };
  for (const name of names) {
    if (!Object.hasOwn(ranges, name)) ranges[name] = allocators.map((allocator) => allocator.next().value);
  }
  return ranges;
}

function* freeRanges(cidr: string, network: Network, used: ReadonlySet<string>): Generator<string, never> {
  const prefix = familyOf(cidr) === 4 ? network.nodePrefix.ipv4 : network.nodePrefix.ipv6;
  const count = subnetCount(cidr, prefix);
  // An adopted Node may have a range of another size.
  const irregular = [...used].filter((range) => !range.endsWith(`/${prefix}`));
  for (let index = 0; index < count; index++) {
    const range = nthSubnet(cidr, prefix, index);
    if (!used.has(range) && !irregular.some((other) => cidrsOverlap(range, other))) yield range;
  }
  throw new BootkeelError("network.no-pod-range", `all ${count} pod ranges of ${cidr} are taken`, {
    fix: "Remove machines before adding others: one that is leaving keeps its range until it is gone.",
    badInput: true,
  });
}
