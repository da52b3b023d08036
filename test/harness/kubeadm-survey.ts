import { createPrivateKey } from "node:crypto";
import type { JsonObject } from "../../src/base/json.ts";
import { mergeJson } from "../../src/base/merge.ts";
import { Secret } from "../../src/base/secret.ts";
import { toYaml } from "../../src/base/yaml.ts";
import { clusterFromText } from "../../src/config/load.ts";
import type { LoadedCluster } from "../../src/config/loaded.ts";
import type { Node } from "../../src/kube/types.ts";
import { POD_KEYS, POD_NAMES, type PodKey } from "../../src/operations/adopt/kubeadm/static-pods.ts";
import type { Survey, SurveyedNode } from "../../src/operations/adopt/survey/types.ts";
import { fileText } from "../../src/operations/adopt/translate/file-text.ts";
import { type Translation, translate } from "../../src/operations/adopt/translate/index.ts";
import { USUAL_COREDNS, USUAL_KUBE_PROXY, usualStaticPod } from "../../src/operations/adopt/translate/usual-pods.ts";
import { createAuthority, createSigningKey, issueLeaf } from "../../src/pki/issue.ts";
import { YEAR_MS } from "../../src/pki/lifetimes.ts";

// A survey in kubeadm's shape, for tests of the translation. The soaks have the real kubeadm.

export const PKI = "/etc/kubernetes/pki";
const terms = { now: new Date(), lifetimeMs: YEAR_MS, algorithm: "ecdsa" } as const;

export const KEYS = {
  ca: await createAuthority("kubernetes", { ...terms, algorithm: "rsa" }),
  frontProxy: await createAuthority("front-proxy-ca", terms),
  etcd: await createAuthority("etcd-ca", terms),
  serviceAccount: await createSigningKey("ecdsa"),
};

export async function servingCertificate(...names: string[]): Promise<string> {
  return (await issueLeaf(KEYS.ca, { commonName: "kube-apiserver", names, usages: ["server"] }, terms)).cert;
}

const SERVING = await servingCertificate("kubernetes", "kubernetes.default.svc.cluster.local", "10.96.0.1");

export const COREFILE = `.:53 {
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

export interface PodEdits {
  /** `null` takes one out. */
  readonly flags?: Readonly<Record<string, string | readonly string[] | null>>;
  /** Writable if it ends in a slash. */
  readonly mounts?: readonly string[];
  readonly container?: JsonObject;
  readonly pod?: JsonObject;
  readonly sidecars?: readonly JsonObject[];
}

export interface MachineEdits extends Partial<Record<PodKey, PodEdits>> {
  readonly kubelet?: JsonObject;
  readonly kubeletFlags?: readonly string[];
  readonly variables?: readonly string[];
  readonly directives?: readonly string[];
  readonly traits?: readonly string[];
  /** `null` takes one out. */
  readonly files?: Readonly<Record<string, string | null>>;
  readonly node?: JsonObject;
  readonly version?: string;
}

export interface ClusterEdits {
  /** Control-plane nodes' names start with c. The default is c1 alone or, with `on`, three of those and two workers. */
  readonly names?: readonly string[];
  readonly all?: MachineEdits;
  /** In place of `all`. */
  readonly on?: Readonly<Record<string, MachineEdits>>;
  readonly externalEtcd?: boolean;
  readonly corefile?: string;
  readonly proxy?: JsonObject;
  readonly objects?: Readonly<Record<string, JsonObject | null>>;
  readonly survey?: Partial<Survey>;
}

function usualFlags(address: string): Record<PodKey, Record<string, string>> {
  const client = (name: string): Record<string, string> => ({
    kubeconfig: `/etc/kubernetes/${name}.conf`,
    "bind-address": "127.0.0.1",
    "leader-elect": "true",
  });
  return {
    etcd: {
      "advertise-client-urls": `https://${address}:2379`,
      "listen-client-urls": `https://127.0.0.1:2379,https://${address}:2379`,
      "listen-peer-urls": `https://${address}:2380`,
      "client-cert-auth": "true",
      "peer-client-cert-auth": "true",
      "data-dir": "/var/lib/etcd",
      "trusted-ca-file": `${PKI}/etcd/ca.crt`,
    },
    apiServer: {
      "advertise-address": address,
      "allow-privileged": "true",
      "authorization-mode": "Node,RBAC",
      "client-ca-file": `${PKI}/ca.crt`,
      "enable-admission-plugins": "NodeRestriction",
      "etcd-cafile": `${PKI}/etcd/ca.crt`,
      "requestheader-client-ca-file": `${PKI}/front-proxy-ca.crt`,
      "service-account-issuer": "https://kubernetes.default.svc.cluster.local",
      "service-account-key-file": `${PKI}/sa.pub`,
      "service-account-signing-key-file": `${PKI}/sa.key`,
      "service-cluster-ip-range": "10.96.0.0/12",
      "tls-cert-file": `${PKI}/apiserver.crt`,
    },
    controllerManager: { ...client("controller-manager"), "cluster-cidr": "10.244.0.0/16" },
    scheduler: client("scheduler"),
  };
}

function podOf(name: string, fields: JsonObject, flags: JsonObject, mounts: object, edits: PodEdits = {}): JsonObject {
  const { container = {}, ...pod } = fields;
  const words = Object.entries(mergeJson(flags, edits.flags ?? {})).flatMap(([flag, value]) =>
    [value].flat().map((each) => `--${flag}=${each}`),
  );
  const paths = [...Object.entries(mounts), ...(edits.mounts ?? []).map((path, index) => [`own-${index}`, path])];
  const volumeMounts = paths.map(([name, path]) => ({ name, mountPath: path, readOnly: !path.endsWith("/") }));
  const main = { ...(container as JsonObject), name, command: [name, ...words], volumeMounts };
  const containers = [mergeJson(main, edits.container ?? {}), ...(edits.sidecars ?? [])];
  const volumes = paths.map(([name, path]) => ({ name, hostPath: { path } }));
  return mergeJson(mergeJson(pod, { spec: { containers, volumes } }), edits.pod ?? {});
}

function controlPlaneFiles(address: string, edits: MachineEdits, externalEtcd: boolean): Record<string, string> {
  const manifests = POD_KEYS.filter((key) => key !== "etcd" || !externalEtcd).map((key) => {
    const mounts =
      key === "etcd" ? { "etcd-certs": `${PKI}/etcd`, "etcd-data": "/var/lib/etcd/" } : { "k8s-certs": PKI };
    const pod = podOf(POD_NAMES[key], usualStaticPod(key).fields, usualFlags(address)[key], mounts, edits[key]);
    return [`/etc/kubernetes/manifests/${POD_NAMES[key]}.yaml`, JSON.stringify(pod)];
  });
  return {
    ...Object.fromEntries(manifests),
    [`${PKI}/ca.key`]: String(createPrivateKey(KEYS.ca.key.reveal()).export({ type: "pkcs1", format: "pem" })),
    [`${PKI}/front-proxy-ca.crt`]: KEYS.frontProxy.cert,
    [`${PKI}/front-proxy-ca.key`]: KEYS.frontProxy.key.reveal(),
    [`${PKI}/etcd/ca.crt`]: KEYS.etcd.cert,
    [`${PKI}/etcd/ca.key`]: KEYS.etcd.key.reveal(),
    [`${PKI}/sa.key`]: KEYS.serviceAccount.key.reveal(),
    [`${PKI}/sa.pub`]: KEYS.serviceAccount.publicKey,
    [`${PKI}/apiserver.crt`]: SERVING,
  };
}

function nodeOf(name: string, index: number, edits: MachineEdits, externalEtcd: boolean): SurveyedNode {
  const [address, controls, version] = [`10.9.0.${11 + index}`, name.startsWith("c"), edits.version ?? "v1.33.4"];
  const role = "node-role.kubernetes.io/control-plane";
  const kubelet = {
    authentication: { anonymous: { enabled: false }, x509: { clientCAFile: `${PKI}/ca.crt` } },
    cgroupDriver: "systemd",
    clusterDNS: ["10.96.0.10"],
    clusterDomain: "cluster.local",
    syncFrequency: "0s",
  };
  const files = mergeJson(
    {
      "/var/lib/kubelet/config.yaml": toYaml(mergeJson(kubelet, edits.kubelet ?? {})),
      [`${PKI}/ca.crt`]: KEYS.ca.cert,
      ...(controls && controlPlaneFiles(address, edits, externalEtcd)),
    },
    edits.files ?? {},
  );
  const node = {
    metadata: { name, labels: { "kubernetes.io/hostname": name, ...(controls && { [role]: "" }) } },
    spec: { podCIDRs: [`10.244.${index}.0/24`], taints: controls ? [{ key: role, effect: "NoSchedule" }] : [] },
    status: {
      addresses: [{ type: "InternalIP", address }],
      nodeInfo: { kubeletVersion: version, containerRuntimeVersion: "containerd://1.7.24" },
    },
  };
  const machine = {
    label: `${name} (${address})`,
    hostname: name,
    digest: `digest of ${name}`,
    traits: edits.traits ?? [],
    kubelet: ["/usr/bin/kubelet", "--config=/var/lib/kubelet/config.yaml", ...(edits.kubeletFlags ?? [])],
    kubeletDirectives: ["ExecStart", ...(edits.directives ?? [])],
    kubeletVariables: ["PATH", ...(edits.variables ?? [])],
    files: Object.fromEntries(
      Object.entries(files).map(([path, text]) => [path, { content: Secret.of(String(text)), mode: "0600" }]),
    ),
  };
  const servers = { apiVersion: version, etcdVersion: externalEtcd ? undefined : "3.5.16" };
  return { node: mergeJson(node, edits.node ?? {}) as Node, machine, ...(controls && servers) };
}

export function kubeadmSurvey(edits: ClusterEdits = {}): Survey {
  const { names = edits.on ? ["c1", "c2", "c3", "w1", "w2"] : ["c1"], externalEtcd = false } = edits;
  const nodes = names.map((name, index) => nodeOf(name, index, edits.on?.[name] ?? edits.all ?? {}, externalEtcd));
  const proxy = mergeJson({ mode: "", clusterCIDR: "10.244.0.0/16", conntrack: { min: null } }, edits.proxy ?? {});
  const ports = [{ port: 53, targetPort: 53 }];
  const objects = {
    "ConfigMap/kubeadm-config": { data: { ClusterConfiguration: "clusterName: kubernetes\n" } },
    "ConfigMap/kube-proxy": { data: { "config.conf": toYaml(proxy) } },
    "ConfigMap/coredns": { data: { Corefile: edits.corefile ?? COREFILE } },
    "Service/kube-dns": { spec: { type: "ClusterIP", selector: { "k8s-app": "kube-dns" }, ports } },
    "DaemonSet/kube-proxy": { spec: { template: podOf("kube-proxy", USUAL_KUBE_PROXY.fields, {}, {}) } },
    "Deployment/coredns": { spec: { replicas: 2, template: podOf("coredns", USUAL_COREDNS.fields, {}, {}) } },
  };
  const member = (index: number) => ({ id: `${index}`, name: "", peerURLs: [`https://10.9.0.${11 + index}:2380`] });
  return {
    nodes,
    members: nodes.flatMap((each, at) =>
      each.etcdVersion ? [{ ...member(at), clientURLs: [], isLearner: false }] : [],
    ),
    objects: mergeJson(objects, edits.objects ?? {}) as Survey["objects"],
    replaced: [],
    budgets: [],
    services: [{ name: "kube-system/kube-dns", clusterIP: "10.96.0.10", hasExternalIPs: false }],
    podAddresses: [],
    ...edits.survey,
  };
}

export interface Translated extends Translation {
  readonly text: string;
  /** The text, read back as any cluster file is. */
  readonly loaded: LoadedCluster;
  readonly cluster: LoadedCluster["cluster"];
}

export function translatedSurvey(survey: Survey, source?: string): Translated {
  const translation = translate(survey, { ssh: { user: "admin" }, host: "10.9.0.11", source, now: new Date() });
  const text = fileText(translation.settings);
  const loaded = clusterFromText(text, "/nonexistent/cluster.yaml");
  return { ...translation, text, loaded, cluster: loaded.cluster };
}

export function translated(edits?: ClusterEdits): Translated {
  return translatedSurvey(kubeadmSurvey(edits));
}
