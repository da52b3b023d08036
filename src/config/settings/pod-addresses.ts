import { type Network, podFamilies } from "../cluster.ts";

/** How many pods one node's ranges have addresses for. Unlimited where the pod network allocates in its own way. */
export function podAddressesPerNode(network: Network): number {
  const { provider, values, nodePrefix } = network;
  if (provider === "none" || values?.ipam !== undefined) return Number.POSITIVE_INFINITY;
  // The range's own address and the gateway's go to no pod, and nor does IPv4's broadcast address.
  const room = podFamilies(network).map((family) =>
    family === 4 ? 2 ** (32 - nodePrefix.ipv4) - 3 : 2 ** (128 - nodePrefix.ipv6) - 2,
  );
  return Math.min(...room);
}
