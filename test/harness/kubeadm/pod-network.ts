import type { JsonObject } from "../../../src/base/json.ts";
import { NETWORK_IMAGE } from "./images.ts";

export const POD_NETWORK = "10.244.0.0/16";

const NAME = "pod-network";
const CONFLIST = JSON.stringify({
  cniVersion: "1.0.0",
  name: NAME,
  plugins: [
    {
      type: "bridge",
      bridge: "cni0",
      isDefaultGateway: true,
      hairpinMode: true,
      ipam: { type: "host-local", subnet: "%s" },
    },
    { type: "portmap", capabilities: { portMappings: true } },
  ],
});
const COLUMNS = '{.metadata.name} {.status.addresses[?(@.type=="InternalIP")].address} {.spec.podCIDR}{"\\n"}';
const FOLLOW_NODES = `while :; do
  kubectl get nodes --watch -o jsonpath='${COLUMNS}' | while read -r name address range; do
    [ -n "$range" ] || continue
    if [ "$name" != "$NODE" ]; then ip route replace "$range" via "$address"; continue; fi
    printf '${CONFLIST}' "$range" >/tmp/wanted
    cmp -s /tmp/wanted /net.d/10-pods.conflist || { cp /tmp/wanted /net.d/new; mv /net.d/new /net.d/10-pods.conflist; }
  done
  sleep 1
done`;

/** A DaemonSet that works as flannel's host-gw does: it follows the Nodes' pod ranges, through the API's Service. */
export function podNetworkObjects(): JsonObject[] {
  const metadata = { name: NAME, namespace: NAME };
  const rbac = "rbac.authorization.k8s.io";
  const labels = { app: NAME };
  const container = {
    name: NAME,
    image: NETWORK_IMAGE,
    command: ["sh", "-c", FOLLOW_NODES],
    env: [{ name: "NODE", valueFrom: { fieldRef: { fieldPath: "spec.nodeName" } } }],
    securityContext: { capabilities: { add: ["NET_ADMIN"] } },
    volumeMounts: [{ name: "cni", mountPath: "/net.d" }],
  };
  const spec = {
    hostNetwork: true,
    priorityClassName: "system-node-critical",
    terminationGracePeriodSeconds: 0,
    tolerations: [{ operator: "Exists" }],
    containers: [container],
    volumes: [{ name: "cni", hostPath: { path: "/etc/cni/net.d", type: "DirectoryOrCreate" } }],
  };
  return [
    { apiVersion: "v1", kind: "Namespace", metadata: { name: NAME } },
    {
      apiVersion: `${rbac}/v1`,
      kind: "ClusterRole",
      metadata: { name: NAME },
      rules: [{ apiGroups: [""], resources: ["nodes"], verbs: ["list", "watch"] }],
    },
    {
      apiVersion: `${rbac}/v1`,
      kind: "ClusterRoleBinding",
      metadata: { name: NAME },
      roleRef: { apiGroup: rbac, kind: "ClusterRole", name: NAME },
      subjects: [{ kind: "ServiceAccount", name: "default", namespace: NAME }],
    },
    {
      apiVersion: "apps/v1",
      kind: "DaemonSet",
      metadata,
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
    },
  ];
}
