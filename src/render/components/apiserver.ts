import { toYaml } from "../../base/yaml.ts";
import { type Cluster, listOf } from "../../config/cluster.ts";
import type { Machine } from "../../config/machine.ts";
import { flagValue, itemsOf } from "../../config/settings/policy.ts";
import type { Context } from "../context.ts";
import { kubeconfigFile } from "../kubeconfig.ts";
import { SUBJECTS } from "../leaves.ts";
import type { Component, MachineFile } from "../machine-config.ts";
import { INSTALLER_PAIR, PATHS, pairAt } from "../paths.ts";
import { probes } from "../pod.ts";
import { BALANCER_URL, PORTS } from "../ports.ts";
import { CIPHER_SUITES } from "../settings/ciphers.ts";
import { admissionConfig, auditPolicy, authenticationConfig } from "./apiserver-config.ts";
import { file, pairFiles, passive } from "./component.ts";
import { etcdClientUrl } from "./etcd.ts";
import { flagWords, type OwnFlags } from "./flags.ts";
import { controlPlaneFlags, staticPodComponent } from "./static-pod.ts";

const SERVING = pairAt(`${PATHS.pki}/apiserver`);
const PUBLIC = pairAt(`${PATHS.pki}/apiserver-public`);
const KUBELET_CLIENT = pairAt(`${PATHS.pki}/apiserver-kubelet-client`);
export const ETCD_CLIENT = pairAt(`${PATHS.pki}/apiserver-etcd-client`);
const FRONT_PROXY_CLIENT = pairAt(`${PATHS.pki}/front-proxy-client`);
const KUBELET_SERVING_CA = `${PATHS.pki}/kubelet-serving-ca.crt`;
const SERVICE_ACCOUNT_PUBLIC_KEYS = `${PATHS.pki}/sa.pub`;
const AUTHENTICATION = `${PATHS.apiServerConfig}/authentication.yaml`;
const ADMISSION = `${PATHS.apiServerConfig}/admission.yaml`;
const AUDIT_POLICY = `${PATHS.apiServerConfig}/audit-policy.yaml`;
const ENCRYPTION_CONFIG_PATH = `${PATHS.apiServerConfig}/encryption.yaml`;

/** How a server of the control plane knows its callers, directly and through the aggregation layer. */
export const CALLER_FLAGS: OwnFlags = {
  "client-ca-file": PATHS.ca,
  "requestheader-client-ca-file": PATHS.frontProxyCa,
  "requestheader-allowed-names": SUBJECTS.frontProxy,
  "requestheader-username-headers": "X-Remote-User",
  "requestheader-group-headers": "X-Remote-Group",
  "requestheader-extra-headers-prefix": "X-Remote-Extra-",
};

export function apiServer(context: Context, machine: Machine): Component {
  const { cluster } = context;
  return staticPodComponent(context, {
    name: "kube-apiserver",
    image: "kube-apiserver",
    settings: "apiServer",
    args: flagWords(flags(context, machine), controlPlaneFlags(cluster, "apiServer")),
    mounts: [
      { name: "k8s-certs", hostPath: PATHS.pki, type: "Directory" },
      { name: "config", hostPath: PATHS.apiServerConfig, type: "Directory" },
      { name: "audit-logs", hostPath: PATHS.auditLogs, type: "DirectoryOrCreate", writable: true },
    ],
    container: {
      resources: { requests: { cpu: "250m", memory: "384Mi" } },
      ...probes({ host: "127.0.0.1", port: PORTS.api, scheme: "HTTPS" }, { live: "/livez", ready: "/readyz" }),
    },
    files: [...context.shared(["apiserver"], () => commonFiles(context)), ...ownFiles(context, machine)],
    programs: ["kubectl"],
  });
}

function flags(context: Context, machine: Machine): OwnFlags {
  const { network, security, controlPlane, components } = context.cluster;
  const issuers = tokenIssuers(context.cluster);
  const publicNames = controlPlane.publicCertificate?.names.join(",");
  return {
    ...CALLER_FLAGS,
    "advertise-address": machine.address,
    "secure-port": PORTS.api,
    "tls-cert-file": SERVING.cert,
    "tls-private-key-file": SERVING.key,
    "tls-cipher-suites": CIPHER_SUITES.join(","),
    "tls-sni-cert-key": publicNames && `${PUBLIC.cert},${PUBLIC.key}:${publicNames}`,
    "authentication-config": AUTHENTICATION,
    "authorization-mode": "Node,RBAC",
    "enable-admission-plugins": security.allowExternalIPs
      ? "NodeRestriction"
      : "DenyServiceExternalIPs,NodeRestriction",
    "admission-control-config-file": ADMISSION,
    "allow-privileged": true,
    "encryption-provider-config": ENCRYPTION_CONFIG_PATH,
    profiling: false,
    "audit-policy-file": AUDIT_POLICY,
    "audit-log-path": `${PATHS.auditLogs}/audit.log`,
    "audit-log-maxage": 30,
    "audit-log-maxbackup": 10,
    "audit-log-maxsize": 100,
    "etcd-servers": etcdServers(context, machine).join(","),
    "etcd-cafile": PATHS.etcdCa,
    "etcd-certfile": ETCD_CLIENT.cert,
    "etcd-keyfile": ETCD_CLIENT.key,
    // kubeadm's kubelets sign their own certificates, so logs and exec would fail until the last had been replaced.
    "kubelet-certificate-authority": context.hasKubeadmNodes ? undefined : KUBELET_SERVING_CA,
    "kubelet-client-certificate": KUBELET_CLIENT.cert,
    "kubelet-client-key": KUBELET_CLIENT.key,
    "kubelet-preferred-address-types": "InternalIP",
    "proxy-client-cert-file": FRONT_PROXY_CLIENT.cert,
    "proxy-client-key-file": FRONT_PROXY_CLIENT.key,
    "service-account-issuer": issuers,
    // The default, which a list of the user's would otherwise replace, and so refuse the tokens that pods hold.
    "api-audiences": flagValue(components.apiServer.flags, "api-audiences") && issuers.join(","),
    // Otherwise a pod's token that has leaked is good for a year, and not for an hour.
    "service-account-extend-token-expiration": false,
    "service-account-key-file": SERVICE_ACCOUNT_PUBLIC_KEYS,
    "service-account-signing-key-file": PATHS.serviceAccountKey,
    "service-cluster-ip-range": listOf(network.serviceCIDR).join(","),
    // Long enough for every balancer, and the VIP, to notice /readyz failing before the server stops listening.
    "shutdown-delay-duration": "3s",
    "shutdown-send-retry-after": true,
    "shutdown-watch-termination-grace-period": "5s",
  };
}

/** The first signs, and the tokens of all are accepted. */
function tokenIssuers({ security, network, components }: Cluster): string[] {
  const flagged = itemsOf(flagValue(components.apiServer.flags, "service-account-issuer") ?? "");
  const { serviceAccountIssuer: chosen } = security;
  return chosen ? [chosen, ...flagged] : [...flagged, `https://kubernetes.default.svc.${network.clusterDomain}`];
}

export function etcdServers({ cluster, etcdMachines }: Context, machine: Machine): readonly string[] {
  if (cluster.etcd.external) return cluster.etcd.external.endpoints;
  if (etcdMachines.includes(machine)) return [etcdClientUrl("127.0.0.1")];
  return etcdMachines.map(({ address }) => etcdClientUrl(address)).sort();
}

function commonFiles(context: Context): MachineFile[] {
  const { cluster, credentials, values } = context;
  const { publicCertificate } = cluster.controlPlane;
  const { external } = cluster.etcd;
  return [
    file(PATHS.ca, credentials.authority("kubernetes").bundle),
    file(PATHS.frontProxyCa, credentials.authority("front-proxy").bundle),
    file(KUBELET_SERVING_CA, credentials.authority("kubelet-serving").bundle),
    file(PATHS.etcdCa, external ? values.certificates(external.ca) : credentials.authority("etcd").bundle),
    file(SERVICE_ACCOUNT_PUBLIC_KEYS, credentials.serviceAccount.publicKeys),
    file(PATHS.serviceAccountKey, credentials.serviceAccount.signingKey),
    file(ENCRYPTION_CONFIG_PATH, credentials.encryptionConfig),
    file(AUTHENTICATION, toYaml(authenticationConfig(context))),
    file(ADMISSION, toYaml(admissionConfig(context))),
    file(AUDIT_POLICY, toYaml(auditPolicy(context))),
    ...(publicCertificate
      ? [
          file(PUBLIC.cert, values.certificates(publicCertificate.cert)),
          file(PUBLIC.key, values.secret(publicCertificate.key)),
        ]
      : []),
    ...pairFiles(credentials, "installer", INSTALLER_PAIR).map(passive),
    passive(kubeconfigFile(PATHS.adminKubeconfig, BALANCER_URL, INSTALLER_PAIR)),
  ];
}

function ownFiles({ cluster, credentials, values }: Context, { name }: Machine): MachineFile[] {
  const { external } = cluster.etcd;
  return [
    ...pairFiles(credentials, `apiserver/${name}`, SERVING),
    ...pairFiles(credentials, `apiserver-kubelet-client/${name}`, KUBELET_CLIENT),
    ...pairFiles(credentials, `front-proxy-client/${name}`, FRONT_PROXY_CLIENT),
    ...(external
      ? [file(ETCD_CLIENT.cert, values.certificates(external.cert)), file(ETCD_CLIENT.key, values.secret(external.key))]
      : pairFiles(credentials, `apiserver-etcd-client/${name}`, ETCD_CLIENT)),
  ];
}
