import type { JsonObject } from "../../../base/json.ts";
import { POD_NAMES, type PodKey } from "../kubeadm/static-pods.ts";
import type { UsualPod } from "./pod-fields.ts";

// What kubeadm makes, apart from flags and mounts.

const STATIC = {
  etcd: { requests: { cpu: "100m", memory: "100Mi" }, port: 2381 },
  apiServer: { requests: { cpu: "250m" }, port: 6443 },
  controllerManager: { requests: { cpu: "200m" }, port: 10257 },
  scheduler: { requests: { cpu: "100m" }, port: 10259 },
} as const;

export function usualStaticPod(key: PodKey): UsualPod {
  const { requests, port } = STATIC[key];
  return {
    fields: {
      metadata: { labels: { component: POD_NAMES[key], tier: "control-plane" } },
      spec: {
        hostNetwork: true,
        priorityClassName: "system-node-critical",
        securityContext: { seccompProfile: { type: "RuntimeDefault" } },
      },
      container: {
        resources: { requests },
        livenessProbe: { failureThreshold: 8, initialDelaySeconds: 10, periodSeconds: 10, timeoutSeconds: 15 },
      },
    },
    sometimes: {
      spec: { priority: 2_000_001_000 },
      container: {
        ports: [{ containerPort: port, name: "probe-port", protocol: "TCP" }],
        readinessProbe: { failureThreshold: 3, periodSeconds: 1, timeoutSeconds: 15 },
      },
    },
  };
}

const LINUX: JsonObject = { "kubernetes.io/os": "linux" };

export const USUAL_KUBE_PROXY: UsualPod = {
  fields: {
    metadata: { labels: { "k8s-app": "kube-proxy" } },
    spec: {
      hostNetwork: true,
      priorityClassName: "system-node-critical",
      serviceAccountName: "kube-proxy",
      nodeSelector: LINUX,
      tolerations: [{ operator: "Exists" }],
    },
    container: { securityContext: { privileged: true }, env: [{ name: "NODE_NAME" }] },
  },
  sometimes: { spec: { serviceAccount: "kube-proxy" } },
};

const APART = {
  labelSelector: { matchExpressions: [{ key: "k8s-app", operator: "In", values: ["kube-dns"] }] },
  topologyKey: "kubernetes.io/hostname",
};

export const USUAL_COREDNS: UsualPod = {
  fields: {
    metadata: { labels: { "k8s-app": "kube-dns" } },
    spec: {
      dnsPolicy: "Default",
      priorityClassName: "system-cluster-critical",
      serviceAccountName: "coredns",
      nodeSelector: LINUX,
      tolerations: [
        { key: "CriticalAddonsOnly", operator: "Exists" },
        { key: "node-role.kubernetes.io/control-plane", effect: "NoSchedule" },
      ],
    },
    container: {
      resources: { limits: { memory: "170Mi" }, requests: { cpu: "100m", memory: "70Mi" } },
      securityContext: {
        allowPrivilegeEscalation: false,
        capabilities: { add: ["NET_BIND_SERVICE"], drop: ["ALL"] },
        readOnlyRootFilesystem: true,
      },
    },
  },
  sometimes: {
    spec: {
      serviceAccount: "coredns",
      affinity: {
        podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, podAffinityTerm: APART }] },
      },
    },
    container: {
      ports: [
        { containerPort: 53, name: "dns", protocol: "UDP" },
        { containerPort: 53, name: "dns-tcp", protocol: "TCP" },
        { containerPort: 9153, name: "metrics", protocol: "TCP" },
        { containerPort: 8080, name: "liveness-probe", protocol: "TCP" },
        { containerPort: 8181, name: "readiness-probe", protocol: "TCP" },
      ],
      livenessProbe: { initialDelaySeconds: 60, timeoutSeconds: 5, failureThreshold: 5 },
    },
  },
};
