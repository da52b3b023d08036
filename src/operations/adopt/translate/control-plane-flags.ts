import { hostPort } from "../../../net/address.ts";
import { PORTS } from "../../../render/ports.ts";
import type { PodKey } from "../kubeadm/static-pods.ts";
import { besides, type FlagRules, READ_ELSEWHERE, usually } from "./flags.ts";

// The flags that kubeadm sets, and those that have keys of their own in the cluster file.

const CALLERS: FlagRules = {
  // trust.ts checks what these files hold. Where they are does not matter, since Bootkeel writes its own.
  "client-ca-file requestheader-client-ca-file": READ_ELSEWHERE,
  "requestheader-allowed-names": besides("front-proxy-client"),
  "requestheader-extra-headers-prefix": besides("X-Remote-Extra-"),
  "requestheader-group-headers": besides("X-Remote-Group"),
  "requestheader-username-headers": besides("X-Remote-User"),
  profiling: usually("false", "False"),
};

const API_SERVER: FlagRules = {
  ...CALLERS,
  "advertise-address secure-port service-cluster-ip-range etcd-servers etcd-cafile etcd-certfile etcd-keyfile":
    READ_ELSEWHERE,
  "tls-cert-file tls-private-key-file kubelet-client-* kubelet-certificate-authority proxy-client-*": READ_ELSEWHERE,
  "service-account-issuer service-account-key-file service-account-signing-key-file": READ_ELSEWHERE,
  "anonymous-auth oidc-* authentication-config audit-policy-file encryption-provider-config*": READ_ELSEWHERE,
  "enable-bootstrap-token-auth etcd-prefix": READ_ELSEWHERE,
  "allow-privileged": usually("true"),
  "authorization-mode": usually("Node,RBAC"),
  "bind-address": usually("0.0.0.0", "::"),
  "enable-admission-plugins": besides("NodeRestriction", "DenyServiceExternalIPs"),
  "kubelet-preferred-address-types": usually("InternalIP,ExternalIP,Hostname", "InternalIP"),
};

function apiClient(name: string): FlagRules {
  return {
    ...CALLERS,
    "kubeconfig authentication-kubeconfig authorization-kubeconfig": usually(`/etc/kubernetes/${name}.conf`),
    "bind-address": usually("127.0.0.1"),
    // Where there is one copy, an election changes nothing.
    "leader-elect": usually("true", "false"),
  };
}

function controllerManager(clusterName: string): FlagRules {
  return {
    ...apiClient("controller-manager"),
    "allocate-node-cidrs cluster-cidr node-cidr-mask-size* service-cluster-ip-range": READ_ELSEWHERE,
    "cluster-signing-cert-file cluster-signing-key-file root-ca-file service-account-private-key-file": READ_ELSEWHERE,
    "cluster-name": usually("kubernetes", clusterName),
    // The last two serve only kubeadm's join tokens.
    controllers: usually("*,bootstrapsigner,tokencleaner", "*"),
    "use-service-account-credentials": usually("true"),
  };
}

function etcd(address: string): FlagRules {
  const [client, peer] = [PORTS.etcdClient, PORTS.etcdPeer].map((port) => `https://${hostPort(address, port)}`);
  const loopback = (scheme: string, port: number): string[] =>
    ["127.0.0.1", "::1"].map((host) => `${scheme}://${hostPort(host, port)}`);
  return {
    "name data-dir initial-cluster* initial-advertise-peer-urls": READ_ELSEWHERE,
    "cert-file key-file trusted-ca-file peer-cert-file peer-key-file peer-trusted-ca-file": READ_ELSEWHERE,
    "advertise-client-urls": besides(String(client)),
    "listen-client-urls": besides(String(client), ...loopback("https", PORTS.etcdClient)),
    "listen-peer-urls": besides(String(peer)),
    "listen-metrics-urls": besides(...loopback("http", PORTS.etcdMetrics)),
    "client-cert-auth peer-client-cert-auth experimental-initial-corrupt-check": usually("true"),
    "feature-gates": besides("InitialCorruptCheck=true"),
    "*watch-progress-notify-interval": usually("5s"),
    "snapshot-count": usually("10000"),
  };
}

/** Flags that Bootkeel sets as kubeadm does, and whose absence means something else. */
export const EXPECTED_FLAGS: Readonly<Record<PodKey, readonly string[]>> = {
  etcd: ["client-cert-auth", "peer-client-cert-auth"],
  apiServer: ["allow-privileged", "authorization-mode"],
  controllerManager: ["bind-address"],
  scheduler: ["bind-address"],
};

export function controlPlaneRules(address: string, clusterName: string): Readonly<Record<PodKey, FlagRules>> {
  return {
    etcd: etcd(address),
    apiServer: API_SERVER,
    controllerManager: controllerManager(clusterName),
    scheduler: apiClient("scheduler"),
  };
}
