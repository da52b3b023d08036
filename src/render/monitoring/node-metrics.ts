import type { JsonObject } from "../../base/json.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { ADDON_IMAGES } from "../../release/addons/catalogue.ts";
import type { AddonContext } from "../addons/addon.ts";
import { CONFINED, part, workload } from "../addons/parts.ts";
import { clientLeaf, serverLeaf } from "../components/component.ts";
import { asTrustAnchors } from "../components/trust-anchors.ts";
import { PORTS } from "../ports.ts";
import { configured, NAMESPACE, OWN_VOLUMES } from "./objects.ts";

const NAME = "node-metrics";
const FILES = "/etc/node-metrics";
export const PROXY_NAME = `${NAME}.${NAMESPACE}.svc`;

const SERVER = serverLeaf(NAME, "service-serving", NAME, [PROXY_NAME]);
/** No role is bound to its name, so it opens the proxy and nothing else. */
export const SCRAPER = clientLeaf("scraper", "kubernetes", "bootkeel:scraper");
export const PROXY_LEAVES = [SERVER, SCRAPER];

/** What listens only on a machine's loopback. Those with `tls` check the caller's token themselves. */
const BACKENDS = {
  node: { port: PORTS.nodeExporter, tls: false },
  etcd: { port: PORTS.etcdMetrics, tls: false },
  "kube-proxy": { port: PORTS.kubeProxyMetrics, tls: false },
  "controller-manager": { port: PORTS.controllerManager, tls: true },
  scheduler: { port: PORTS.scheduler, tls: true },
} as const;
export type ProxiedJob = keyof typeof BACKENDS;

/** Lets one certificate ask for `/JOB/metrics`, and for nothing else. HAProxy needs no brackets around IPv6. */
function proxyConfig(): string {
  const backends = Object.entries(BACKENDS).map(
    ([job, { port, tls }]) => `
backend ${job}
  http-request set-uri /metrics${tls ? "" : "\n  http-request del-header authorization"}
  server local 127.0.0.1:${port}${tls ? ` ssl verify required ca-file ${FILES}/serving-ca.crt verifyhost localhost` : ""}
`,
  );
  return `global
  nbthread 1
  maxconn 64

defaults
  mode http
  timeout connect 2s
  timeout client 2m
  timeout server 1m
  timeout http-request 10s

frontend metrics
  bind "\${NODE_ADDRESS}:${PORTS.metricsProxy}" ssl crt ${FILES}/tls.crt ca-file ${FILES}/client-ca.crt verify required
  http-request deny unless METH_GET { ssl_c_s_dn(cn) -m str ${SCRAPER.commonName} }
${Object.keys(BACKENDS)
  .map((job) => `  use_backend ${job} if { path /${job}/metrics }\n`)
  .join("")}  default_backend unknown

backend unknown
  http-request deny deny_status 404
${backends.join("")}`;
}

/** On every node: node exporter, and the one authenticated way in to it and to the others on loopback. */
export function nodeMetrics(context: AddonContext): KubeObject[] {
  const { credentials } = context;
  const { cert, key } = credentials.leaf(SERVER.id);
  const stringData = {
    "haproxy.cfg": proxyConfig(),
    "client-ca.crt": asTrustAnchors(credentials.authority("kubernetes").bundle),
    "serving-ca.crt": asTrustAnchors(credentials.authority("service-serving").bundle),
    "tls.crt": cert,
    "tls.crt.key": context.conceal(key),
  };
  const pod = {
    hostNetwork: true,
    hostPID: true,
    automountServiceAccountToken: false,
    terminationGracePeriodSeconds: 1,
    tolerations: [{ operator: "Exists" }],
    containers: [exporter(), proxy(context)].map((container) => ({ ...container, securityContext: CONFINED })),
    volumes: [
      { name: "host", hostPath: { path: "/" } },
      { name: "proxy", secret: { secretName: NAME, defaultMode: 0o440 } },
    ],
  };
  const daemonSet = workload("DaemonSet", NAME, { pod, security: OWN_VOLUMES });
  const updateStrategy = { type: "RollingUpdate", rollingUpdate: { maxUnavailable: "25%" } };
  return [
    part("v1", "Secret", NAME, { stringData }),
    part("v1", "ServiceAccount", NAME),
    configured(daemonSet, stringData, { updateStrategy }),
  ];
}

function exporter(): JsonObject {
  const podLinks = "^(veth|cali|lxc).+";
  return {
    name: "node-exporter",
    image: ADDON_IMAGES["node-exporter"].upstream,
    args: [
      `--web.listen-address=127.0.0.1:${PORTS.nodeExporter}`,
      "--path.rootfs=/host",
      "--path.procfs=/host/proc",
      "--path.sysfs=/host/sys",
      "--collector.filesystem.mount-points-exclude=^/(dev|proc|run|sys|var/lib/(containerd|kubelet)/.+)(/|$)",
      `--collector.netdev.device-exclude=${podLinks}`,
      `--collector.netclass.ignored-devices=${podLinks}`,
      // Debian's build sets these up, for a bus and a folder that the pod lacks.
      "--no-collector.systemd",
      "--no-collector.textfile",
    ],
    resources: { requests: { cpu: "10m", memory: "32Mi" } },
    volumeMounts: [{ name: "host", mountPath: "/host", readOnly: true, mountPropagation: "HostToContainer" }],
  };
}

function proxy({ release }: AddonContext): JsonObject {
  const { reference, executable } = release.images.haproxy;
  return {
    name: "proxy",
    image: reference,
    imagePullPolicy: "IfNotPresent",
    command: [executable, "-db", "-f", `${FILES}/haproxy.cfg`],
    env: [{ name: "NODE_ADDRESS", valueFrom: { fieldRef: { fieldPath: "status.hostIP" } } }],
    ports: [{ name: "metrics", containerPort: PORTS.metricsProxy }],
    readinessProbe: { tcpSocket: { port: "metrics" }, periodSeconds: 5 },
    resources: { requests: { cpu: "5m", memory: "24Mi" } },
    volumeMounts: [{ name: "proxy", mountPath: FILES, readOnly: true }],
  };
}
