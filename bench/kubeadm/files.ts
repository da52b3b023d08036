import { stringify } from "smol-toml";
import type { JsonObject } from "../../src/base/json.ts";
import { toYaml } from "../../src/base/yaml.ts";
import type { Release } from "../../src/release/release.ts";
import { KUBEADM_API, KUBELET_ALLOWANCES, PROXY_ALLOWANCES } from "../../test/harness/kubeadm/stock.ts";
import type { Rig } from "../cluster/rig.ts";

export const HOME = "/etc/kubeadm";
export const CONFIG = `${HOME}/config.yaml`;
export const DISCOVERY = `${HOME}/discovery.conf`;
export const PATCHES = `${HOME}/patches`;
/** Never resolves. Images are imported under it. */
export const REPOSITORY = "kubeadm.invalid";

const POD_NETWORK = "10.244.0.0/16";

/** What one cluster's machines share in order to join. */
export interface JoinSecrets {
  readonly token: string;
  readonly certificateKey: string;
}

export function podRangeOf(rig: Rig, name: string): string {
  return `10.244.${rig.names.indexOf(name)}.0/24`;
}

/** The first controller itself, which spares kubeadm a load balancer. */
export function endpointOf({ hosts, shape }: Rig): string {
  return `${hosts.address(shape.controllers[0])}:6443`;
}

/** kubeadm's own, less the cache plugin's `disable`, which the packaged CoreDNS does not know. */
const COREFILE = `.:53 {
    errors
    health {
        lameduck 5s
    }
    ready
    kubernetes cluster.local in-addr.arpa ip6.arpa {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
        ttl 30
    }
    prometheus :9153
    forward . /etc/resolv.conf {
        max_concurrent 1000
    }
    cache 30
    loop
    reload
    loadbalance
}
`;

const CONTAINERD_UNIT = `[Service]
Type=notify
ExecStart=/usr/local/bin/containerd
Restart=always
Delegate=yes
KillMode=process
TasksMax=infinity
[Install]
WantedBy=multi-user.target
`;

/** As kubeadm's packages run it, but quicker to restart. */
const KUBELET_UNIT = `[Unit]
StartLimitIntervalSec=0
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/local/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \\
  --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS
Restart=always
RestartSec=1
`;

/** What kubeadm expects someone else to have set up: the runtime, the kubelet's unit and the pod network. */
export function hostFiles(rig: Rig, name: string, release: Release): Record<string, string> {
  const cri = {
    sandbox_image: release.images.pause.reference,
    restrict_oom_score_adj: true,
    containerd: { runtimes: { runc: { runtime_type: "io.containerd.runc.v2", options: { SystemdCgroup: true } } } },
    cni: { bin_dir: `${release.programs.cni.directory}/bin` },
  };
  const ipam = { type: "host-local", ranges: [[{ subnet: podRangeOf(rig, name) }]] };
  const plugins = [
    { type: "bridge", bridge: "cni0", isDefaultGateway: true, hairpinMode: true, ipam },
    { type: "portmap", capabilities: { portMappings: true } },
  ];
  const corefile = { name: "config-volume", hostPath: { path: `${HOME}/coredns` } };
  return {
    "/etc/containerd/config.toml": stringify({ version: 2, plugins: { "io.containerd.grpc.v1.cri": cri } }),
    "/etc/systemd/system/containerd.service": CONTAINERD_UNIT,
    "/etc/systemd/system/kubelet.service": KUBELET_UNIT,
    "/etc/cni/net.d/10-bridge.conflist": JSON.stringify({ cniVersion: "1.0.0", name: "pods", plugins }),
    [`${HOME}/coredns/Corefile`]: COREFILE,
    [`${PATCHES}/corednsdeployment+json.json`]: JSON.stringify([
      { op: "replace", path: "/spec/template/spec/volumes", value: [corefile] },
    ]),
  };
}

/** A machine's configuration for `kubeadm init` or `kubeadm join`. */
export function configOf(rig: Rig, name: string, release: Release, { token, certificateKey }: JoinSecrets): string {
  const { controllers, workers } = rig.shape;
  const localAPIEndpoint = { advertiseAddress: rig.hosts.address(name) };
  const nodeRegistration = {
    imagePullPolicy: "Never",
    // It reads the kernel's configuration, which a host that shares a kernel lacks.
    ignorePreflightErrors: ["SystemVerification"],
    ...(workers.length === 0 && { taints: [] }),
  };
  const common = { apiVersion: KUBEADM_API, nodeRegistration, patches: { directory: PATCHES } };
  if (name === controllers[0]) {
    const init = {
      ...common,
      kind: "InitConfiguration",
      localAPIEndpoint,
      certificateKey,
      bootstrapTokens: [{ token }],
    };
    return [init, ...clusterSettings(rig, release)].map((document) => toYaml(document)).join("---\n");
  }
  return toYaml({
    ...common,
    kind: "JoinConfiguration",
    // Discovery by token waits 5 s whenever it comes before the controller manager's signature.
    discovery: { file: { kubeConfigPath: DISCOVERY }, tlsBootstrapToken: token },
    ...(controllers.includes(name) && { controlPlane: { localAPIEndpoint, certificateKey } }),
  });
}

function clusterSettings(rig: Rig, { kubernetes, images }: Release): JsonObject[] {
  return [
    {
      apiVersion: KUBEADM_API,
      kind: "ClusterConfiguration",
      kubernetesVersion: `v${kubernetes}`,
      controlPlaneEndpoint: endpointOf(rig),
      encryptionAlgorithm: "ECDSA-P256",
      imageRepository: REPOSITORY,
      networking: { podSubnet: POD_NETWORK },
      etcd: { local: { imageTag: `v${images.etcd.version}` } },
      dns: { imageTag: `v${images.coredns.version}` },
    },
    KUBELET_ALLOWANCES,
    { ...PROXY_ALLOWANCES, mode: "nftables" },
  ];
}

export function discoveryFile(rig: Rig, ca: string): string {
  const cluster = { server: `https://${endpointOf(rig)}`, "certificate-authority-data": btoa(ca) };
  return toYaml({ apiVersion: "v1", kind: "Config", clusters: [{ name: "", cluster }] });
}
