import { posix } from "node:path";
import { type Cluster, dnsAddress, listOf } from "../cluster.ts";
import { platformTraits } from "../platforms/index.ts";
import { podAddressesPerNode } from "./pod-addresses.ts";
import {
  ADDS,
  BOOTKEEL_KEYS,
  FEATURE_GATES,
  FOLLOWED,
  HEARS_ALL,
  HEARS_LOOPBACK,
  isTrue,
  itemsOf,
  ownedBy,
  type Policies,
  type Policy,
  policyFor,
  REPLACES,
  type Refusal,
  refused,
  staysAt,
  staysOff,
  staysOn,
} from "./policy.ts";

/** Go's way of leaving a field at its default. */
const orDefault = (policy: Policy): Policy => ({
  ...policy,
  judge: (value, cluster) => (value === "null" ? undefined : policy.judge?.(value, cluster)),
});

function folderAt(own: string, users: string): Policy {
  const fix = `To use another disk, mount it at ${own}, or bind a folder there.`;
  return orDefault(refused(`must stay ${own}, where ${users}`, fix, (value) => posix.resolve("/", value) !== own));
}

const OPEN_KUBELET = ["would open the kubelet's API to anyone", "Remove it."] as const;
const SOCKET = "/run/containerd/containerd.sock";

function maxPods(value: string, { network }: Cluster): Refusal | undefined {
  // Left out, the kubelet takes 110.
  const [wanted, room] = [Number(value === "null" ? 0 : value) || 110, podAddressesPerNode(network)];
  if (wanted <= room) return undefined;
  const message = `lets a node take ${wanted} pods, and its range has addresses for ${room}`;
  return { message, fix: `Use ${room} or less, or on a new cluster lower network.nodePrefix.` };
}

function clusterDns(value: string, cluster: Cluster): Refusal | undefined {
  const own = dnsAddress(cluster);
  // A cache on each node listens on a link-local or private IPv6 address.
  const isCache = /^(169\.254\.|f[cd]\w\w:)/i.test(value);
  if (itemsOf(value)[0] === own || isCache) return undefined;
  const message = `must begin with cluster DNS, ${own}, or with the link-local address of a cache on each node`;
  return { message, fix: "For other name servers, use network.dns." };
}

export const KUBELET_FIELD_POLICIES: Policies = {
  apiVersion: staysAt("kubelet.config.k8s.io/v1beta1", "in which Bootkeel writes the file"),
  kind: staysAt("KubeletConfiguration", "since that is what the kubelet reads"),
  "authentication.anonymous.enabled": refused(...OPEN_KUBELET, isTrue),
  "authorization.mode": refused(...OPEN_KUBELET, (value) => value === "AlwaysAllow"),
  readOnlyPort: refused(...OPEN_KUBELET, (value) => Number(value) > 0),
  "authentication.webhook.enabled": orDefault(staysOn("since metrics are gathered with tokens")),
  "authentication.x509.clientCAFile": staysAt("/etc/kubernetes/pki/ca.crt", "by which the API server is known"),
  "tlsCertFile tlsPrivateKeyFile": orDefault(BOOTKEEL_KEYS),
  "rotateCertificates serverTLSBootstrap": staysOn("since that is how the kubelet gets and renews its certificates"),
  cgroupDriver: staysAt("systemd", "as it is in containerd"),
  cgroupsPerQOS: orDefault(staysOn("since reservations and limits are enforced through it")),
  containerRuntimeEndpoint: orDefault(
    refused(
      "must be containerd's socket, where images are loaded",
      "For a containerd of your own, set containerd.use.",
      (value) => !value.replace("/var/run/", "/run/").endsWith(`unix://${SOCKET}`),
    ),
  ),
  staticPodPath: staysAt(
    "/etc/kubernetes/manifests",
    "which holds the API balancer and the control plane",
    "Put static pods of your own there with files.",
  ),
  podLogsDir: folderAt("/var/log/pods", "failures are looked up"),
  clusterDomain: refused(
    "differs from the domain that cluster DNS serves",
    "Use network.clusterDomain in its place.",
    (value, { network }) => value !== network.clusterDomain,
  ),
  clusterDNS: { effect: "refused", judge: clusterDns },
  resolvConf: refused(
    "would leave CoreDNS with no name server, or with one on loopback, which is CoreDNS itself",
    "Name a file that lists real servers, or use network.dns.upstreams.",
    (value, { network }) => !network.dns?.upstreams && /^(null)?$|stub-resolv\.conf$/.test(value),
  ),
  address: orDefault(HEARS_ALL),
  port: orDefault(staysAt("10250", "which firewalls and metrics are set up for")),
  healthzPort: orDefault(staysAt("10248", "where health is checked")),
  healthzBindAddress: HEARS_LOOPBACK,
  "enableServer enableDebuggingHandlers": orDefault(staysOn("since logs, exec and Bootkeel's checks go through it")),
  registerNode: orDefault(staysOn("or a deleted Node would never return")),
  runOnce: staysOff("or the kubelet would exit"),
  registerWithTaints: ownedBy("taints"),
  podCIDR: ownedBy("network.podCIDR"),
  maxPods: { effect: "refused", judge: maxPods },
  podPidsLimit: refused(
    "is too few threads for system pods",
    "Use 256 or more, or -1 for no limit.",
    (value) => Number(value) > 0 && Number(value) < 256,
  ),
  featureGates: FEATURE_GATES,
  "evictionHard.*": ADDS,
  "systemReserved.* kubeReserved.* reservedSystemCPUs reservedMemory failCgroupV1 failSwapOn": FOLLOWED,
  "volumePluginDir tlsCipherSuites seccompDefault oomScoreAdj imageGCHighThresholdPercent": REPLACES,
};

/** Fields whose flags have the same words, with hyphens between. */
const SAME_NAMES = `address cgroupDriver cgroupsPerQOS clusterDNS clusterDomain containerLogMaxFiles
  containerRuntimeEndpoint enableDebuggingHandlers enableServer enforceNodeAllocatable evictionSoft
  evictionSoftGracePeriod failSwapOn featureGates healthzBindAddress healthzPort kubeReservedCgroup maxPods podCIDR port
  protectKernelDefaults readOnlyPort registerNode registerWithTaints resolvConf rotateCertificates serializeImagePulls
  systemReservedCgroup tlsCertFile tlsPrivateKeyFile`.split(/\s+/);

/** A flag overrides its field. These are the ones whose fields have a policy or take part in a combination. */
export const KUBELET_FLAG_FIELDS: Readonly<Record<string, string>> = {
  ...Object.fromEntries(SAME_NAMES.map((field) => [field.replace(/[A-Z]+/g, "-$&").toLowerCase(), field])),
  "anonymous-auth": "authentication.anonymous.enabled",
  "authentication-token-webhook": "authentication.webhook.enabled",
  "authorization-mode": "authorization.mode",
  "client-ca-file": "authentication.x509.clientCAFile",
  "image-gc-high-threshold": "imageGCHighThresholdPercent",
  "image-gc-low-threshold": "imageGCLowThresholdPercent",
  "pod-manifest-path": "staticPodPath",
  "pod-max-pids": "podPidsLimit",
  "rotate-server-certificates": "serverTLSBootstrap",
  runonce: "runOnce",
};

export const KUBELET_FLAGS: Policies = {
  "config config-dir": ownedBy("kubelet.config"),
  "kubeconfig bootstrap-kubeconfig cert-dir": BOOTKEEL_KEYS,
  "root-dir": folderAt("/var/lib/kubelet", "pullSecret, storage drivers and running pods' volumes are"),
  "hostname-override": ownedBy("the machine's name"),
  "node-ip": ownedBy("the machine's address"),
  "node-labels": refused("would be ignored, since Bootkeel makes the Node", "Use labels in its place."),
  "eviction-hard": ADDS,
  ...Object.fromEntries(
    Object.entries(KUBELET_FLAG_FIELDS).map(([flag, field]) => [
      flag,
      policyFor(KUBELET_FIELD_POLICIES, field) ?? REPLACES,
    ]),
  ),
};

export const KUBE_PROXY_FLAGS: Policies = {
  "v vmodule log-* logging-format": REPLACES,
  "*": refused(
    "would be ignored, because kube-proxy reads all but its log settings from a file",
    "Set its field in components.kubeProxy.config.",
  ),
};

const EVERY_ADDRESS = String.raw`0\.0\.0\.0|\[::\]`;

export const KUBE_PROXY_FIELD_POLICIES: Policies = {
  apiVersion: staysAt("kubeproxy.config.k8s.io/v1alpha1", "in which Bootkeel writes the file"),
  kind: staysAt("KubeProxyConfiguration", "since that is what kube-proxy reads"),
  mode: staysAt("nftables", "the only mode that machines are prepared for"),
  "iptables.* ipvs.* winkernel.*": refused(
    "has no effect in nftables mode",
    "Remove it, or set its like under nftables.",
  ),
  clusterCIDR: refused(
    "differs from the pods' range",
    "Use network.podCIDR in its place.",
    // A pod network of the user's own may take its addresses from anywhere.
    (value, { network }) => network.provider !== "none" && value !== listOf(network.podCIDR).join(","),
  ),
  "clientConnection.kubeconfig": BOOTKEEL_KEYS,
  hostnameOverride: ownedBy("the machine's name"),
  healthzBindAddress: refused(
    "is where kube-proxy's readiness is checked",
    "Use 0.0.0.0:10256.",
    (value) => !new RegExp(`^(null|(${EVERY_ADDRESS})(:10256)?)$`).test(value),
  ),
  metricsBindAddress: refused(
    "must take calls on 127.0.0.1:10249, where metrics are gathered",
    "Use 0.0.0.0:10249.",
    (value, { addons }) =>
      addons.prometheus !== undefined &&
      !new RegExp(`^(null|(127\\.0\\.0\\.1|${EVERY_ADDRESS})(:10249)?)$`).test(value),
  ),
  "conntrack.maxPerCore": refused(
    "is a setting of the kernel, which these machines share with their computer",
    "Remove it, and set net.netfilter.nf_conntrack_max on that computer.",
    (value, { platform }) => value !== "0" && platformTraits(platform.type).sharesKernel,
  ),
  featureGates: FEATURE_GATES,
  oomScoreAdj: REPLACES,
};

/** `cri` stands for whichever of the CRI plugin's sections holds the field. */
export const CONTAINERD_FIELD_POLICIES: Policies = {
  version: refused("is the format in which Bootkeel writes the file", "Remove it."),
  imports: ADDS,
  root: folderAt("/var/lib/containerd", "images are loaded and running containers are recorded"),
  state: folderAt("/run/containerd", "running containers are recorded"),
  "grpc.address plugins.io.containerd.server.v1.grpc.address": orDefault(staysAt(SOCKET, "where the kubelet calls")),
  disabled_plugins: refused(
    "turns off a plugin that runs pods or loads images",
    "Leave the cri, overlayfs, transfer and task plugins on.",
    (value) => /(^|[.,])(cri|overlayfs|transfer|task)($|[.,])/.test(value),
  ),
  "plugins.io.containerd.internal.v1.opt.path": REPLACES,
  "cri.sandbox_image cri.pinned_images.sandbox": refused(
    "is the image that Bootkeel loads on each machine, so that pods start without a registry",
    "Remove it. To fetch it from a mirror, use registries.",
  ),
  "cri.registry.config_path cri.registry.mirrors* cri.registry.configs.*.tls*": refused(
    "clashes with the registry settings that Bootkeel writes",
    "Use registries in its place, and pullSecret for logins.",
  ),
  "cri.cni.bin_dir cri.cni.bin_dirs cri.cni.conf_dir": refused(
    "is where the pod network is installed",
    "Remove it. For a pod network of your own, set network.provider to none.",
    (value, { network }) => network.provider !== "none" || value === "null",
  ),
  "cri.systemd_cgroup": staysOff("since it is for a runtime that containerd has dropped"),
  "cri.containerd.runtimes.*.options.SystemdCgroup": {
    ...staysOn("as the kubelet uses systemd's cgroups"),
    effect: "followed",
  },
  "cri.containerd.runtimes.runc.runtime_type": staysAt(
    "io.containerd.runc.v2",
    "which runs the system's pods",
    "Add another runtime under a name of its own.",
  ),
  "cri.restrict_oom_score_adj": refused(
    "must stay on where machines share their computer's kernel",
    "Remove it.",
    (value, { platform }) => !isTrue(value) && platformTraits(platform.type).sharesKernel,
  ),
};
