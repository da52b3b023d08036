import { Secret } from "../../base/secret.ts";
import type { JoinPool } from "../../config/boot.ts";
import { type Cluster, podFamilies } from "../../config/cluster.ts";
import { poolSettings } from "../../config/expand.ts";
import type { Machine } from "../../config/machine.ts";
import type { RenderInput } from "../input.ts";

/**
 * A pool's configuration is rendered once, for a machine with these values, and each instance puts its own in their
 * place. The addresses are well formed, and from ranges that nothing may use.
 */
export const PLACEHOLDER = {
  name: "unnamed-pool-instance",
  addresses: { 4: "240.240.240.240", 6: "100::b007:b007" },
  podRanges: { 4: "240.241.0.0/24", 6: "100:0:0:b007::/64" },
  cert: "(certificate of the instance)\n",
  key: "(key of the instance)\n",
} as const;

export function placeholderFor(cluster: Cluster, pool: JoinPool): Machine {
  const addresses = podFamilies(cluster.network).map((family) => PLACEHOLDER.addresses[family]);
  const settings = poolSettings(cluster, pool);
  return { name: PLACEHOLDER.name, role: "worker", pool: pool.name, addresses, address: addresses[0] ?? "", settings };
}

/** An instance has one certificate, its kubelet's, and its agent uses that too. */
export function withPlaceholder(input: RenderInput): RenderInput {
  const pair = { cert: PLACEHOLDER.cert, key: Secret.of(PLACEHOLDER.key) };
  const ranges = podFamilies(input.cluster.network).map((family) => PLACEHOLDER.podRanges[family]);
  return {
    ...input,
    credentials: { ...input.credentials, leaf: () => pair },
    podRanges: { ...input.podRanges, [PLACEHOLDER.name]: ranges },
  };
}
