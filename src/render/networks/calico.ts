import type { JsonObject } from "../../base/json.ts";
import type { Network } from "../../config/cluster.ts";
import type { KubeObject } from "../../kube/objects.ts";
import type { BuiltinAddon } from "../addons/addon.ts";
import { type Context, podMtu } from "../context.ts";
import { variables } from "../pod.ts";
import { fitNetwork, inPod, podRange } from "./fit.ts";

/** Calico 3.32.1. */
const MANIFEST = {
  url: "https://raw.githubusercontent.com/projectcalico/calico/0ca9d1b93644778cafdf1812f3dda02ac0c361e8/manifests/calico.yaml",
  sha256: "a1df919d9721cf667accdc3e72848911b0cb25cfab7d2478ad0c996302c95744",
};
const VXLAN_MODES = { auto: "CrossSubnet", vxlan: "Always", none: "Never" } as const;
const NODE_ADDRESS = "kubernetes-internal-ip";

export const calico: BuiltinAddon = {
  name: "calico",
  namespace: "kube-system",
  manifests: () => [MANIFEST],
  objects: (context, fetched) =>
    fitNetwork("Calico", fetched, {
      "ConfigMap/calico-config": (object) => ({ data: config(context, object) }),
      "DaemonSet/calico-node": () => inPod({ containers: [node(context)] }),
    }),
};

/** With VXLAN, Calico works its routes out from the API. Only plain routing needs BGP. */
function usesBgp({ encapsulation }: Network): boolean {
  return encapsulation === "none";
}

function config(context: Context, { data }: KubeObject): JsonObject {
  const { network } = context.cluster;
  const assigns = ([4, 6] as const).map((family) => `"assign_ipv${family}": "${Boolean(podRange(network, family))}"`);
  return {
    calico_backend: usesBgp(network) ? "bird" : "vxlan",
    veth_mtu: `${podMtu(context)}`,
    // It is a template, and no JSON yet.
    cni_network_config: String((data as JsonObject).cni_network_config).replace('"type": "calico-ipam"', (type) =>
      [type, ...assigns].join(", "),
    ),
  };
}

function node(context: Context): JsonObject {
  const { network } = context.cluster;
  const [four, six] = [podRange(network, 4), podRange(network, 6)];
  const vxlan = VXLAN_MODES[network.encapsulation];
  const env = variables({
    IP: four ? "autodetect" : "none",
    CALICO_IPV4POOL_CIDR: four ?? "none",
    CALICO_IPV4POOL_IPIP: "Never",
    ...(four && {
      IP_AUTODETECTION_METHOD: NODE_ADDRESS,
      CALICO_IPV4POOL_VXLAN: vxlan,
      CALICO_IPV4POOL_BLOCK_SIZE: Math.max(26, network.nodePrefix.ipv4),
    }),
    ...(six && {
      IP6: "autodetect",
      IP6_AUTODETECTION_METHOD: NODE_ADDRESS,
      CALICO_IPV6POOL_CIDR: six,
      CALICO_IPV6POOL_VXLAN: vxlan,
      CALICO_IPV6POOL_BLOCK_SIZE: Math.max(122, network.nodePrefix.ipv6),
      CALICO_IPV6POOL_NAT_OUTGOING: "true",
      FELIX_IPV6SUPPORT: "true",
      FELIX_VXLANMTUV6: podMtu(context),
    }),
    // BGP otherwise names a router by its IPv4 address.
    CALICO_ROUTER_ID: four ? undefined : "hash",
  });
  const probe = (state: string): JsonObject => {
    const birds = usesBgp(network) ? [...(four ? ["bird"] : []), ...(six ? ["bird6"] : [])] : [];
    return { exec: { command: ["/bin/calico-node", ...["felix", ...birds].map((part) => `-${part}-${state}`)] } };
  };
  return { name: "calico-node", env, livenessProbe: probe("live"), readinessProbe: probe("ready") };
}
