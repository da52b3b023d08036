import { sha256 } from "../../base/digest.ts";
import type { JsonObject } from "../../base/json.ts";
import { dnsAddress } from "../../config/cluster.ts";
import { hasExternalProvider, UNINITIALIZED_TAINT } from "../../config/external-provider.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { rule } from "../addons/parts.ts";
import { flagWords } from "../components/flags.ts";
import type { Context } from "../context.ts";
import { roleLabel } from "../node.ts";
import { patched } from "../patch.ts";
import { literalWords, userMounts, volumeMountsOf, volumesOf } from "../pod.ts";
import { withHostAccess } from "../selinux/pods.ts";
import { corefile } from "../settings/corefile.ts";
import { clusterGrant, systemObject } from "./objects.ts";

const NAME = "coredns";
const LABELS = { "k8s-app": "kube-dns" };
const SERVED = [
  { name: "dns", port: 53, protocol: "UDP" },
  { name: "dns-tcp", port: 53, protocol: "TCP" },
  { name: "metrics", port: 9153, protocol: "TCP" },
];

export function coreDns(context: Context): KubeObject[] {
  const { cluster } = context;
  const Corefile = corefile(context);
  const service = { clusterIP: dnsAddress(cluster), selector: LABELS, ports: SERVED };
  const budget = { maxUnavailable: 1, unhealthyPodEvictionPolicy: "AlwaysAllow", selector: { matchLabels: LABELS } };
  return [
    systemObject("v1", "ServiceAccount", NAME, {}),
    ...clusterGrant("bootkeel:coredns", { kind: "ServiceAccount", name: NAME }, [
      rule("", "endpoints services pods namespaces", ["list", "watch"]),
      rule("discovery.k8s.io", "endpointslices", ["list", "watch"]),
    ]),
    systemObject("v1", "ConfigMap", NAME, { data: { Corefile } }),
    systemObject("v1", "Service", "kube-dns", { spec: service }, { ...LABELS, "kubernetes.io/name": "CoreDNS" }),
    patched(deployment(context, sha256(Corefile)), cluster, "coreDNS") as KubeObject,
    systemObject("policy/v1", "PodDisruptionBudget", NAME, { spec: budget }),
  ];
}

function deployment(context: Context, configDigest: string): KubeObject {
  const { cluster, machines } = context;
  const welcoming = machines.filter(
    ({ role, settings }) => role !== "etcd" && (settings.taints ?? []).every((t) => t.endsWith(":PreferNoSchedule")),
  );
  const replicas = welcoming.length > 1 ? 2 : 1;
  const leaveAfter = (key: string): JsonObject => ({
    key,
    operator: "Exists",
    effect: "NoExecute",
    tolerationSeconds: 30,
  });
  const spec = {
    replicas,
    selector: { matchLabels: LABELS },
    strategy: { type: "RollingUpdate", rollingUpdate: { maxUnavailable: 0, maxSurge: "100%" } },
    template: {
      metadata: { labels: LABELS, annotations: { "bootkeel.io/config": configDigest } },
      spec: {
        serviceAccountName: NAME,
        priorityClassName: "system-cluster-critical",
        dnsPolicy: "Default",
        nodeSelector: { "kubernetes.io/os": "linux" },
        tolerations: [
          { key: "CriticalAddonsOnly", operator: "Exists" },
          { key: roleLabel("control-plane"), operator: "Exists", effect: "NoSchedule" },
          // The controller manager that removes it may itself need names.
          ...(hasExternalProvider(cluster) ? [{ key: UNINITIALIZED_TAINT, operator: "Exists" }] : []),
          leaveAfter("node.kubernetes.io/not-ready"),
          leaveAfter("node.kubernetes.io/unreachable"),
        ],
        // minDomains keeps both replicas from landing on the first node that is Ready.
        topologySpreadConstraints: [
          {
            topologyKey: "kubernetes.io/hostname",
            maxSkew: 1,
            minDomains: 2,
            whenUnsatisfiable: "DoNotSchedule",
            nodeTaintsPolicy: "Honor",
            labelSelector: { matchLabels: LABELS },
            matchLabelKeys: ["pod-template-hash"],
          },
        ],
        securityContext: { seccompProfile: { type: "RuntimeDefault" } },
        containers: [container(context)],
        volumes: [{ name: "config", configMap: { name: NAME } }, ...volumesOf(userMounts(cluster.components.coreDNS))],
      },
    },
  };
  return withHostAccess(context, systemObject("apps/v1", "Deployment", NAME, { spec }, LABELS));
}

function container({ cluster, release }: Context): JsonObject {
  const settings = cluster.components.coreDNS;
  const image = release.images.coredns;
  return {
    name: NAME,
    image: image.reference,
    imagePullPolicy: "IfNotPresent",
    command: literalWords([image.executable, ...flagWords({ conf: "/etc/coredns/Corefile" }, settings.flags)]),
    ports: SERVED.map(({ port, ...rest }) => ({ ...rest, containerPort: port })),
    resources: { requests: { cpu: "100m", memory: "70Mi" }, limits: { memory: "512Mi" } },
    securityContext: {
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ["ALL"], add: ["NET_BIND_SERVICE"] },
    },
    readinessProbe: { httpGet: { path: "/ready", port: 8181 }, periodSeconds: 1, timeoutSeconds: 5 },
    livenessProbe: { httpGet: { path: "/health", port: 8080 }, timeoutSeconds: 5, failureThreshold: 8 },
    volumeMounts: [
      { name: "config", mountPath: "/etc/coredns", readOnly: true },
      ...volumeMountsOf(userMounts(settings)),
    ],
  };
}
