import { assignments } from "../../base/shell.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { literalWords } from "../pod.ts";
import { PORTS } from "../ports.ts";
import type { AddonContext, BuiltinAddon } from "./addon.ts";
import { roleLeaves, roleUser } from "./agent-roles.ts";
import speaker from "./load-balancer-speaker.sh?raw";
import { LOAD_BALANCER } from "./names.ts";
import { grant, localGrant, READ, rule, workloadOf } from "./parts.ts";

const RIGHTS = "bootkeel:load-balancer";
/** Folders in the pod. Each has one file, `addresses`. */
const SPEAKER_PATHS = { orders: "/orders", held: "/held", scratch: "/tmp" };

/** keepalived on every node, and the rights of the agent's role that gives out addresses and tells each pod its own. */
export function loadBalancer(): BuiltinAddon {
  const { name, namespace } = LOAD_BALANCER;
  const user = roleUser("load-balancer");
  const objects = (context: AddonContext): KubeObject[] => [
    ...grant(RIGHTS, user, [
      rule("", "services", READ),
      rule("", "services/status", ["patch"]),
      rule("", "events", ["create"]),
      rule("discovery.k8s.io", "endpointslices", READ),
    ]),
    ...localGrant(RIGHTS, namespace, user, [rule("", "pods", [...READ, "patch"])]),
    daemonSet(context),
  ];
  return { name, namespace, podSecurity: "privileged", leaves: roleLeaves("load-balancer"), objects };
}

function daemonSet({ release }: AddonContext): KubeObject {
  const { name, ordersAnnotation, heldDirectory } = LOAD_BALANCER;
  const { reference, executable } = release.images.keepalived;
  const container = {
    name: "keepalived",
    image: reference,
    imagePullPolicy: "IfNotPresent",
    command: literalWords(["/bin/busybox", "sh", "-c", speakerScript(executable)]),
    resources: { requests: { cpu: "25m", memory: "16Mi" } },
    securityContext: { allowPrivilegeEscalation: false, capabilities: { add: ["NET_ADMIN", "NET_RAW"] } },
    volumeMounts: [
      { name: "orders", mountPath: SPEAKER_PATHS.orders, readOnly: true },
      { name: "held", mountPath: SPEAKER_PATHS.held },
    ],
  };
  const admitted = { key: "node.kubernetes.io/exclude-from-external-load-balancers", operator: "DoesNotExist" };
  // The kubelet passes on a changed annotation at once, and a changed ConfigMap only within a minute or two.
  const orders = { path: "addresses", fieldRef: { fieldPath: `metadata.annotations['${ordersAnnotation}']` } };
  return workloadOf("DaemonSet", name, {
    hostNetwork: true,
    automountServiceAccountToken: false,
    priorityClassName: "system-node-critical",
    nodeSelector: { "kubernetes.io/os": "linux" },
    tolerations: [{ operator: "Exists" }],
    affinity: {
      nodeAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [{ matchExpressions: [admitted] }] },
      },
    },
    securityContext: { seccompProfile: { type: "RuntimeDefault" }, seLinuxOptions: { type: "spc_t" }, runAsUser: 0 },
    containers: [container],
    volumes: [
      { name: "orders", downwardAPI: { items: [orders] } },
      { name: "held", hostPath: { path: heldDirectory, type: "DirectoryOrCreate" } },
    ],
  });
}

export function speakerScript(keepalived: string, paths = SPEAKER_PATHS): string {
  const parameters = assignments({
    keepalived,
    orders_file: `${paths.orders}/addresses`,
    held: `${paths.held}/addresses`,
    config: `${paths.scratch}/keepalived.conf`,
    kubelet: `http://127.0.0.1:${PORTS.kubeletHealth}/healthz`,
  });
  return parameters + speaker;
}
