import type { JsonObject } from "../../base/json.ts";
import { mergeJson } from "../../base/merge.ts";
import { podFamilies } from "../../config/cluster.ts";
import { CILIUM_CHART } from "../../config/versions.ts";
import type { BuiltinAddon } from "../addons/addon.ts";
import { type Context, podMtu } from "../context.ts";
import { PORTS } from "../ports.ts";
import { fitNetwork, podRange } from "./fit.ts";

export const cilium: BuiltinAddon = {
  name: "cilium",
  namespace: "kube-system",
  chart: (context) => ({ ...CILIUM_CHART, values: mergeJson(values(context), context.cluster.network.values ?? {}) }),
  objects: (context, fetched) =>
    fitNetwork("Cilium", fetched, { "ConfigMap/cilium-config": () => ({ data: config(context) }) }),
};

/** The values that shape more than the agent's configuration. */
function values({ cluster: { network }, machines }: Context): JsonObject {
  const hosts = machines.filter(({ role, settings }) => role !== "etcd" && !settings.taints?.length);
  return {
    ipam: { mode: "kubernetes" },
    ipv4: { enabled: podFamilies(network).includes(4) },
    ipv6: { enabled: podFamilies(network).includes(6) },
    kubeProxyReplacement: network.kubeProxyReplacement === true,
    // Its replicas refuse to share a node.
    operator: { replicas: hosts.length > 1 ? 2 : 1 },
    // It would open one more port on every node, with certificates that nothing renews.
    hubble: { enabled: false },
  };
}

/** What the cluster file decides, whatever the chart's values say. `null` takes a key out. */
function config(context: Context): JsonObject {
  const { network } = context.cluster;
  const tunnels = network.encapsulation !== "none";
  const underlay = podFamilies(network).includes(4) ? { name: "ipv4", overhead: 50 } : { name: "ipv6", overhead: 70 };
  const perFamily = ([4, 6] as const).flatMap((family) => [
    [`enable-ipv${family}`, `${podFamilies(network).includes(family)}`],
    [`k8s-require-ipv${family}-pod-cidr`, `${podFamilies(network).includes(family)}`],
    [`ipv${family}-native-routing-cidr`, podRange(network, family) ?? null],
    [`cluster-pool-ipv${family}-cidr`, null],
    [`cluster-pool-ipv${family}-mask-size`, null],
  ]);
  return {
    // Each Node's ranges, which Bootkeel allocates.
    ipam: "kubernetes",
    ...Object.fromEntries(perFamily),
    "routing-mode": tunnels ? "tunnel" : "native",
    "tunnel-protocol": "vxlan",
    "tunnel-port": `${PORTS.vxlan}`,
    "underlay-protocol": underlay.name,
    "auto-direct-node-routes": `${!tunnels}`,
    "direct-routing-skip-unreachable": `${!tunnels}`,
    // Cilium's is the link's, from which it takes the tunnel's headers.
    mtu: `${podMtu(context) + (tunnels ? underlay.overhead : 0)}`,
    "kube-proxy-replacement": `${network.kubeProxyReplacement === true}`,
    // Only its replacement of kube-proxy serves host ports by itself.
    ...(!network.kubeProxyReplacement && { "cni-chaining-mode": "portmap" }),
  };
}
