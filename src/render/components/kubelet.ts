import type { JsonObject } from "../../base/json.ts";
import { mergeJson } from "../../base/merge.ts";
import { toYaml } from "../../base/yaml.ts";
import { dnsAddress } from "../../config/cluster.ts";
import type { Machine } from "../../config/machine.ts";
import { podAddressesPerNode } from "../../config/settings/pod-addresses.ts";
import { flagValue } from "../../config/settings/policy.ts";
import { parseTaint } from "../../kube/node-shape.ts";
import { credentialProvider } from "../cloud/credential-provider.ts";
import type { Context } from "../context.ts";
import { kubeconfigFile } from "../kubeconfig.ts";
import type { Component, MachineFile } from "../machine-config.ts";
import { taintsOf } from "../node.ts";
import { KUBELET_SEED, PATHS, UNITS } from "../paths.ts";
import { BALANCER_URL } from "../ports.ts";
import { CIPHER_SUITES } from "../settings/ciphers.ts";
import { RESERVE, RESERVE_PATH, resourcesToReserve } from "../settings/reservation.ts";
import { file, pairFiles, passive, toJson } from "./component.ts";
import { flagWords } from "./flags.ts";
import { CHOOSE_RESOLVER, CHOOSE_RESOLVER_PATH } from "./resolver.ts";
import { commandLine, unitComponent } from "./unit.ts";

const KIND = { apiVersion: "kubelet.config.k8s.io/v1beta1", kind: "KubeletConfiguration" };
export const RESERVATION = `${PATHS.kubeletDropIns}/05-reservation.conf`;

/** The kubelet's own defaults. They are written out because it drops them all once any one is set. */
const EVICTION = {
  "memory.available": "100Mi",
  "nodefs.available": "10%",
  "nodefs.inodesFree": "5%",
  "imagefs.available": "15%",
  "imagefs.inodesFree": "5%",
};

export function kubelet(context: Context, machine: Machine): Component {
  const { credentials, release } = context;
  const { settings } = machine;
  const [cert, key] = pairFiles(credentials, `kubelet/${machine.name}`, KUBELET_SEED);
  const provider = credentialProvider(context, machine);
  const flags = {
    ...provider.flags,
    config: PATHS.kubeletConfig,
    "config-dir": PATHS.kubeletDropIns,
    kubeconfig: PATHS.kubeletKubeconfig,
    "hostname-override": machine.name,
    "node-ip": machine.addresses.join(","),
    // The flag replaces the whole field, so a user's has Bootkeel's other thresholds put beside it.
    "eviction-hard":
      flagValue(settings.kubelet?.flags, "eviction-hard") &&
      thresholds(context)
        .map((pair) => pair.join("<"))
        .join(","),
  };
  // Taints count only at registration, so they are in a file of their own that restarts nothing.
  const registration = { ...KIND, registerWithTaints: taintsOf(context, machine).map(parseTaint) };
  const component = unitComponent({
    name: "kubelet",
    unit: {
      Description: "Kubernetes node agent",
      Wants: `network-online.target ${UNITS.host} ${UNITS.containerd}`,
      After: `network-online.target ${UNITS.host} ${UNITS.containerd}`,
    },
    service: {
      ExecStartPre: [
        commandLine(["/bin/sh", CHOOSE_RESOLVER_PATH, machine.address, PATHS.podResolver]),
        commandLine(["/bin/sh", RESERVE_PATH, RESERVATION, ...resourcesToReserve(settings.kubelet)]),
      ],
      ExecStart: commandLine([
        `${release.programs.kubelet.directory}/bin/kubelet`,
        ...flagWords(flags, settings.kubelet?.flags),
      ]),
      Restart: "always",
      RestartSec: 2,
    },
    files: [
      ...context.shared(["kubelet"], () => commonFiles(context)),
      context.shared(["kubelet-config", settings.kubelet?.config, settings.swap], () =>
        rootOnly(
          file(PATHS.kubeletConfig, toYaml(mergeJson(config(context, machine), settings.kubelet?.config ?? {}))),
        ),
      ),
      passive(file(`${PATHS.kubeletDropIns}/10-registration.conf`, toJson(registration))),
      { ...cert, supersedes: [`${PATHS.kubelet}/pki/kubelet-client-current.pem`] },
      key,
      ...provider.files,
    ],
    programs: ["kubelet"],
    images: ["kube-proxy", "coredns", "probe"],
  });
  const unit = component.files.at(-1);
  return { ...component, files: component.files.map((entry) => (entry === unit ? rootOnly(entry) : entry)) };
}

/** As the CIS benchmark asks of the unit and the configuration. */
function rootOnly(entry: MachineFile): MachineFile {
  return { ...entry, mode: 0o600 };
}

function commonFiles({ cluster, credentials, values }: Context): MachineFile[] {
  return [
    file(PATHS.ca, credentials.authority("kubernetes").bundle),
    // The kubelet never reads this. A new issuer removes the serving certificate, and the kubelet asks for another.
    {
      ...file(`${PATHS.pki}/kubelet-serving-issuer.crt`, credentials.authority("kubelet-serving").signer.cert),
      supersedes: [`${PATHS.kubelet}/pki/kubelet-server-current.pem`],
    },
    kubeconfigFile(PATHS.kubeletKubeconfig, BALANCER_URL, KUBELET_SEED),
    file(CHOOSE_RESOLVER_PATH, CHOOSE_RESOLVER),
    file(RESERVE_PATH, RESERVE),
    ...(cluster.pullSecret ? [file(`${PATHS.kubelet}/config.json`, values.secret(cluster.pullSecret))] : []),
  ];
}

/** Such a disk is filled by others too, and evicting pods would not empty it. */
function borrowsDisk({ cluster: { platform }, sharesKernel }: Context): boolean {
  return sharesKernel && !platform.docker?.hostNode;
}

function thresholds(context: Context): [string, string][] {
  const none = { "nodefs.available": "0%", "nodefs.inodesFree": "0%", "imagefs.available": "0%" };
  return Object.entries(borrowsDisk(context) ? none : EVICTION);
}

function config(context: Context, { settings }: Machine): JsonObject {
  const { cluster, release, sharesKernel } = context;
  return {
    ...KIND,
    authentication: { anonymous: { enabled: false }, webhook: { enabled: true }, x509: { clientCAFile: PATHS.ca } },
    authorization: { mode: "Webhook" },
    rotateCertificates: true,
    serverTLSBootstrap: true,
    cgroupDriver: "systemd",
    containerRuntimeEndpoint: `unix://${PATHS.containerdSocket}`,
    staticPodPath: PATHS.manifests,
    clusterDomain: cluster.network.clusterDomain,
    clusterDNS: [dnsAddress(cluster)],
    resolvConf: PATHS.podResolver,
    // The default is under /usr, which Fedora CoreOS and Flatcar mount read-only.
    volumePluginDir: `${PATHS.kubelet}/volumeplugins`,
    failSwapOn: settings.swap !== "keep" && !sharesKernel,
    tlsCipherSuites: CIPHER_SUITES,
    seccompDefault: true,
    podPidsLimit: 4096,
    maxPods: Math.min(110, podAddressesPerNode(cluster.network)),
    evictionHard: Object.fromEntries(thresholds(context)),
    // The kernel belongs to the computer that runs this host.
    ...(sharesKernel && { oomScoreAdj: 0, failCgroupV1: release.capabilities.refusesCgroupV1 ? false : undefined }),
    ...(borrowsDisk(context) && { imageGCHighThresholdPercent: 100 }),
  };
}
