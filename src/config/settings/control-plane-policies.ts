import { posix } from "node:path";
import type { Cluster } from "../cluster.ts";
import { goDurationMs } from "./go-duration.ts";
import { readPortRange } from "./node-ports.ts";
import {
  ADDS,
  BOOTKEEL_KEYS,
  FEATURE_GATES,
  FOLLOWED,
  flagValue,
  HEARS_ALL,
  HEARS_LOOPBACK,
  isTrue,
  itemsOf,
  ownedBy,
  type Policies,
  type Policy,
  REPLACES,
  type Refusal,
  refused,
  staysAt,
  staysOn,
} from "./policy.ts";

const AUTHENTICATION = "clashes with the AuthenticationConfiguration that Bootkeel writes";

/** What the API server, the controller manager and the scheduler share. */
const SERVER: Policies = {
  "client-ca-file": ownedBy("security.authorities"),
  "requestheader-client-ca-file": BOOTKEEL_KEYS,
  "requestheader-allowed-names requestheader-*-headers requestheader-extra-headers-prefix": ADDS,
  "feature-gates": FEATURE_GATES,
  "permit-port-sharing": refused(
    "must stay on with controlPlane.mode: selfHosted, where a pod starts beside the one that it replaces",
    "Remove it.",
    (value, { controlPlane }) => controlPlane.mode === "selfHosted" && !isTrue(value),
  ),
  "profiling tls-cipher-suites": REPLACES,
};

const NEEDED_PLUGINS: Readonly<Record<string, string>> = {
  NodeRestriction: "Leave it on: without it one machine's kubelet can change every Node.",
  PodSecurity: "To let privileged pods run, set security.podSecurity.",
  DenyServiceExternalIPs: "Set security.allowExternalIPs in its place.",
  ServiceAccount: "Leave it on: kube-proxy and CoreDNS get their tokens from it.",
  Priority: "Leave it on: it keeps system pods from being evicted.",
};

function disabledPlugins(value: string): Refusal | undefined {
  const [plugin, fix] = Object.entries(NEEDED_PLUGINS).find(([name]) => itemsOf(value).includes(name)) ?? [];
  return fix ? { message: `cannot turn off ${plugin}`, fix } : undefined;
}

function enabledPlugins(value: string, { kubernetes, registries }: Cluster): Refusal | undefined {
  const plugins = itemsOf(value);
  if (plugins.includes("AlwaysDeny"))
    return { message: "holds AlwaysDeny, which refuses every change", fix: "Remove it." };
  if (!plugins.includes("AlwaysPullImages") || kubernetes.source !== "packages") return undefined;
  if (Object.keys(registries).length > 0) return undefined;
  return {
    message: "holds AlwaysPullImages, and no registry has the kube-proxy and CoreDNS that `packages` builds",
    fix: "Remove it, or set kubernetes.source to upstream.",
  };
}

/** SSH, etcd, VXLAN, the API, the kubelet, kube-proxy's health and the config server. */
const MACHINE_PORTS = [22, 2379, 2380, 4789, 6443, 10250, 10256, 22623];

function nodePortRange(value: string): Refusal | undefined {
  const range = readPortRange(value);
  if (!range) return { message: "is not a range of ports", fix: "Write it like 30000-32767." };
  const taken = MACHINE_PORTS.filter((port) => port >= range.first && port <= range.last);
  if (taken.length === 0) return undefined;
  const message = `includes the machines' own ${taken.join(", ")}, whose traffic a Service could be given by chance`;
  return { message, fix: "Use ports above 22623. For 80 and 443, use addons.ingress or a pod's hostPort." };
}

/** A folder that is mounted in the container must not hide the program, its libraries or Bootkeel's files. */
const CONTAINERS_OWN = /^\/($|(usr|lib|lib64|bin|sbin|proc|sys|dev|etc\/(kubernetes|ssl))(\/|$)|(etc|var|opt|run)$)/;

function auditLogPath(value: string, { components }: Cluster): Refusal | undefined {
  if (value === "-" || value === "") return undefined;
  const volume = components.apiServer.volumes.findLast(({ mountPath }) => `${value}/`.startsWith(`${mountPath}/`));
  if (volume?.readOnly) {
    return {
      message: `is in ${volume.mountPath}, which is mounted read-only`,
      fix: "Give that volume readOnly: false.",
    };
  }
  if (volume || (/^(\/[\w.-]+)+$/.test(value) && !CONTAINERS_OWN.test(posix.dirname(posix.normalize(value)))))
    return undefined;
  const fix = "Give a file in a folder for logs, such as /var/log/audit/api.log, or - for the pod's own log.";
  return { message: "is not in a folder that can be mounted from the machine", fix };
}

const NEEDED_APIS =
  /^(api\/(all|ga|v1)|\/?v1|(apps|policy|(rbac\.authorization|authentication|authorization|certificates|coordination|discovery|networking|scheduling|storage|apiextensions)\.k8s\.io)\/v1)(\/[a-z]+)?=(false|f|0)$/i;

const API_SERVER_FLAGS: Policies = {
  ...SERVER,
  "anonymous-auth": refused(AUTHENTICATION, "Use security.anonymous in its place."),
  "oidc-* authentication-config": refused(AUTHENTICATION, "Use security.oidc in its place."),
  "authorization-mode": refused(
    "must keep Node and RBAC, and cannot hold AlwaysAllow",
    "Add to them, as in Node,RBAC,Webhook.",
    (value) => !["Node", "RBAC"].every((mode) => itemsOf(value).includes(mode)) || value.includes("AlwaysAllow"),
  ),
  "authorization-config": refused(
    "clashes with the authorization-mode that Bootkeel sets",
    "Add to that flag, as in authorization-mode: Node,RBAC,Webhook.",
  ),
  "enable-admission-plugins": { effect: "adds", judge: enabledPlugins },
  "disable-admission-plugins": { effect: "refused", judge: disabledPlugins },
  "admission-control": ownedBy("enable-admission-plugins"),
  "admission-control-config-file": refused(
    "would take the place of the file that enforces security.podSecurity",
    "Configure PodSecurity in your file, and set security.podSecurity.level to privileged.",
    (_, { security }) => security.podSecurity.level !== "privileged",
  ),
  "allow-privileged": staysOn("since kube-proxy is privileged", "To limit other pods, set security.podSecurity."),
  "advertise-address": ownedBy("the machine's address"),
  "bind-address": HEARS_ALL,
  "secure-port": ownedBy("a balancer named in controlPlane.endpoint"),
  "tls-cert-file tls-private-key-file": ownedBy("controlPlane.publicCertificate or controlPlane.sans"),
  "tls-sni-cert-key service-account-key-file service-account-issuer api-audiences": ADDS,
  "service-account-signing-* proxy-client-* kubelet-client-* kubelet-certificate-authority": BOOTKEEL_KEYS,
  "kubelet-preferred-address-types": refused(
    "must begin with InternalIP, since machines' names need not resolve",
    "Remove it.",
    (value) => itemsOf(value)[0] !== "InternalIP",
  ),
  "encryption-provider-config": refused(
    "would leave stored Secrets, and those in backups, without their key",
    "Remove it: Secrets are encrypted already, and `bootkeel rotate encryption` replaces the key.",
  ),
  "audit-policy-file": {
    ...refused(
      "would take the place of security.auditPolicy",
      "Keep one of the two.",
      (_, { security }) => security.auditPolicy !== undefined,
    ),
    effect: "followed",
  },
  "audit-log-path": { effect: "followed", judge: auditLogPath },
  "etcd-servers etcd-cafile etcd-certfile etcd-keyfile": ownedBy("etcd.external"),
  "etcd-prefix": refused(
    "would hide every stored object from the API server",
    "Remove it. It is only for an etcd.external that several clusters share.",
    (value, { etcd }) => !etcd.external && value !== "/registry",
  ),
  "etcd-compaction-interval": refused(
    "would let etcd's history grow until it refuses writes",
    "Remove it, or set auto-compaction-retention in components.etcd.flags.",
    (value, { etcd, components }) =>
      /^0+[a-z]*$/.test(value) && !etcd.external && !flagValue(components.etcd.flags, "auto-compaction-retention"),
  ),
  "service-cluster-ip-range": ownedBy("network.serviceCIDR"),
  "service-node-port-range": { effect: "followed", judge: nodePortRange },
  "endpoint-reconciler-type": staysAt("lease", "which keeps the kubernetes Service pointing at live API servers"),
  "enable-garbage-collector": staysOn("or the pods of a deleted workload would stay"),
  "runtime-config": refused(
    "turns off an API that the cluster's own components use",
    "Turn off only alpha and beta APIs.",
    (value) => itemsOf(value).some((item) => NEEDED_APIS.test(item)),
  ),
  "audit-log-max* shutdown-* service-account-extend-token-expiration": REPLACES,
};

const ONE_LEADER = "so that only one control-plane node's copy acts at a time";

const API_CLIENT: Policies = {
  ...SERVER,
  "kubeconfig master authentication-kubeconfig authorization-kubeconfig tls-cert-file tls-private-key-file":
    BOOTKEEL_KEYS,
  "authentication-skip-lookup": staysOn("or the process ends while the API server is starting"),
  "authorization-always-allow-paths": ADDS,
  "bind-address": HEARS_LOOPBACK,
  "secure-port": refused("is where health is checked and metrics are gathered", "Remove it."),
  "leader-elect": staysOn(ONE_LEADER),
  "leader-elect-resource-*": refused(`names the lease that is shared ${ONE_LEADER}`, "Remove it."),
};

/** By both of their names, without the `-controller` of the newer one. */
const NEEDED_CONTROLLERS =
  /^-(daemonset|deployment|replicaset|endpointslice|garbage-?collector|namespace|node-?lifecycle|disruption|serviceaccount(-token)?|csrsigning|certificatesigningrequest-signing|root-ca-(cert|certificate)-publisher|clusterrole-aggregation)(-controller)?$/;

const CONTROLLERS: Policy = refused(
  "leaves out controllers that the cluster needs",
  'Begin with "*", and turn off only what something else does, as in "*,-ttl".',
  (value) => !itemsOf(value).includes("*") || itemsOf(value).some((item) => NEEDED_CONTROLLERS.test(item)),
);

const CONTROLLER_MANAGER_FLAGS: Policies = {
  ...API_CLIENT,
  "allocate-node-cidrs cluster-cidr node-cidr-mask-size*": ownedBy("network.podCIDR and network.nodePrefix"),
  "service-cluster-ip-range": ownedBy("network.serviceCIDR"),
  "cluster-signing-duration": ownedBy("security.certificateLifetime"),
  "cluster-signing-legacy-unknown-*": FOLLOWED,
  "cluster-signing-* root-ca-file service-account-private-key-file": BOOTKEEL_KEYS,
  "use-service-account-credentials": staysOn("since the controller manager's own identity has few rights"),
  "enable-garbage-collector": staysOn("or the pods of a deleted workload would stay"),
  controllers: CONTROLLERS,
  "node-monitor-grace-period": refused(
    "is no longer than the time between a kubelet's heartbeats, so Nodes would keep turning NotReady",
    "Use 20s or more, or lower nodeLeaseDurationSeconds in machineDefaults.kubelet.config.",
    (value, { machineDefaults }) =>
      (goDurationMs(value) ?? Number.NaN) <=
      Number(machineDefaults.kubelet?.config?.nodeLeaseDurationSeconds ?? 40) * 250,
  ),
  "cluster-name kube-api-qps kube-api-burst": REPLACES,
};

const ETCD_FLAGS: Policies = {
  "client-cert-auth peer-client-cert-auth": refused(
    "would turn off mutual TLS",
    "Remove it.",
    (value) => !isTrue(value),
  ),
  "name initial-cluster* force-new-cluster discovery*": ownedBy("the list of machines"),
  "data-dir wal-dir": ownedBy("etcd.dataDir"),
  "listen-peer-urls *advertise-peer-urls advertise-client-urls": ownedBy("the machine's address"),
  "listen-client-urls": {
    ...refused("would serve etcd's data without TLS", "List only https:// URLs.", (value) =>
      itemsOf(value).some((url) => !url.startsWith("https://")),
    ),
    effect: "adds",
  },
  "listen-metrics-urls": {
    ...refused("must leave port 2381 to the health checks, which use http", "Use another port for https.", (value) =>
      itemsOf(value).some((url) => /^https:.*:2381$/.test(url)),
    ),
    effect: "adds",
  },
  "*cert-file *key-file *trusted-ca-file *auto-tls *cert-allowed-*": BOOTKEEL_KEYS,
  "config-file": refused("would make etcd ignore every flag", "Give its settings as flags."),
  "listen-client-http-urls": refused("would move the JSON gateway through which Bootkeel manages etcd", "Remove it."),
  "enable-grpc-gateway": staysOn("since Bootkeel manages etcd through it"),
  "strict-reconfig-check": staysOn("since it refuses a change of members that would lose the quorum"),
  "unsafe-no-fsync": refused("would lose writes in a power cut", "Remove it.", isTrue),
  "log-outputs": refused(
    "must stay the pod's log, from which failures are explained",
    "Remove it, and collect /var/log/pods.",
    (value) => itemsOf(value).some((output) => !["default", "stderr", "stdout"].includes(output)),
  ),
  "feature-gates": ADDS,
  "election-timeout": FOLLOWED,
  "snapshot-count quota-backend-bytes auto-compaction-* *corrupt-check* *compact-hash-check-* *watch-progress-notify-interval":
    REPLACES,
};

export const CONTROL_PLANE_FLAGS = {
  etcd: ETCD_FLAGS,
  apiServer: API_SERVER_FLAGS,
  controllerManager: CONTROLLER_MANAGER_FLAGS,
  scheduler: API_CLIENT,
  coreDNS: {
    conf: ownedBy("network.dns"),
    "dns.port p": refused("has no effect, since the Corefile and the Service name port 53", "Remove it."),
  },
};
