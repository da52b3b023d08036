import { sha256 } from "../../base/digest.ts";
import { IMAGES } from "../../config/versions.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { serverLeaf } from "../components/component.ts";
import type { AddonContext, BuiltinAddon } from "./addon.ts";
import { account, binding, grant, part, READ, role, rule, service, tlsSecret, workload } from "./parts.ts";

const NAME = "metrics-server";
const NAMESPACE = "kube-system";
const PORT = 10250;
const MOUNT = "/etc/metrics-server";

/** Both of its connections are verified: the API server's to it, and its own to the kubelets. */
export function metricsServer(): BuiltinAddon {
  return {
    name: NAME,
    namespace: NAMESPACE,
    leaves: () => [serverLeaf(NAME, "service-serving", NAME, [`${NAME}.${NAMESPACE}.svc`])],
    objects: (context) => [...access(), ...server(context)],
  };
}

function access(): KubeObject[] {
  const self = account(NAMESPACE, NAME);
  const reader = { kind: "Role", name: "extension-apiserver-authentication-reader", namespace: NAMESPACE } as const;
  return [
    part("v1", "ServiceAccount", NAME),
    ...grant(`bootkeel:${NAME}`, self, [rule("", "nodes/metrics", ["get"]), rule("", "nodes pods", READ)]),
    binding(`bootkeel:${NAME}:delegator`, { kind: "ClusterRole", name: "system:auth-delegator" }, [self]),
    binding(`bootkeel:${NAME}`, reader, [self]),
    role("ClusterRole", "bootkeel:metrics-reader", [rule("metrics.k8s.io", "nodes pods", READ)], {
      labels: { "rbac.authorization.k8s.io/aggregate-to-view": "true" },
    }),
  ];
}

function server(context: AddonContext): KubeObject[] {
  const { credentials } = context;
  const kubeletCa = credentials.authority("kubelet-serving").bundle;
  const probe = (path: string): KubeObject[string] => ({
    httpGet: { path, port: PORT, scheme: "HTTPS" },
    periodSeconds: 5,
    failureThreshold: 12,
  });
  const container = {
    image: IMAGES.metricsServer,
    args: [
      `--secure-port=${PORT}`,
      `--tls-cert-file=${MOUNT}/tls.crt`,
      `--tls-private-key-file=${MOUNT}/tls.key`,
      `--kubelet-certificate-authority=${MOUNT}/kubelet-ca.crt`,
      "--kubelet-preferred-address-types=InternalIP",
      "--kubelet-use-node-status-port",
      "--metric-resolution=15s",
    ],
    // It reloads its own certificate, but reads the CA only at its start.
    env: [{ name: "KUBELET_CA_DIGEST", value: sha256(kubeletCa).slice(0, 16) }],
    ports: [{ name: "https", containerPort: PORT, protocol: "TCP" }],
    resources: { requests: { cpu: "100m", memory: "200Mi" } },
    readinessProbe: probe("/readyz"),
    livenessProbe: probe("/livez"),
  };
  const pod = { priorityClassName: "system-cluster-critical" };
  const registration = {
    group: "metrics.k8s.io",
    version: "v1beta1",
    groupPriorityMinimum: 100,
    versionPriority: 100,
    service: { namespace: NAMESPACE, name: NAME, port: 443 },
    caBundle: Buffer.from(credentials.authority("service-serving").bundle).toString("base64"),
  };
  return [
    tlsSecret(context, NAME, credentials.leaf(NAME), { "kubelet-ca.crt": kubeletCa }),
    service(NAME, [{ name: "https", port: 443, targetPort: PORT, protocol: "TCP" }]),
    workload("Deployment", NAME, { container, pod, volumes: { tls: [MOUNT, { secret: { secretName: NAME } }] } }),
    part("apiregistration.k8s.io/v1", "APIService", "v1beta1.metrics.k8s.io", { spec: registration }),
  ];
}
