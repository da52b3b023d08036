import { BootkeelError } from "../../../base/errors.ts";
import type { JsonObject } from "../../../base/json.ts";
import { Secret } from "../../../base/secret.ts";
import { familyOf } from "../../../net/address.ts";
import { nthAddress } from "../../../net/cidr.ts";
import { throwAll } from "../../session/guards.ts";
import { authorityOf, type KubeadmCa } from "../kubeadm/authorities.ts";
import { documentIn, textAt } from "../kubeadm/documents.ts";
import { kubeletOf } from "../kubeadm/kubelet.ts";
import { addressesOf } from "../kubeadm/nodes.ts";
import { type StaticPod, staticPodOf } from "../kubeadm/static-pods.ts";
import type { Survey, SurveyedNode } from "../survey/types.ts";
import { accepted } from "./accepted.ts";
import { apiServerSettings } from "./api-server.ts";
import { authenticationSettings } from "./authentication.ts";
import { componentSettings, namedFiles } from "./control-plane.ts";
import { Copies } from "./copies.ts";
import { dnsSettings } from "./coredns.ts";
import { encryptionFindings, secretProviders } from "./encryption.ts";
import { etcdSettings, externalEtcdFiles, memberFindings } from "./etcd.ts";
import { essential, type Finding, type Findings, isSetting, type Setting, setting } from "./findings.ts";
import { kubeProxySettings, proxyRangesOf } from "./kube-proxy.ts";
import { kubeletSettings, kubeletValue } from "./kubelet.ts";
import { placed } from "./machines.ts";
import { agreed, type ByMachine } from "./machines-agree.ts";
import { nameSettings } from "./names.ts";
import { knownPodRanges, networkSettings, oneOrTwo, serviceRanges } from "./network.ts";
import { nodeFindings, nodeSettings, RESERVING_TAINT, roleOf, taintsOn } from "./nodes.ts";
import { certificatesIn, type KeptKeys, signingKeyOf, trustFindings } from "./trust.ts";
import { runningVersion } from "./version.ts";

/** What the user chose, which no cluster says of itself. */
export interface Choices {
  readonly name?: string;
  readonly source?: string;
  /** `platform.ssh` */
  readonly ssh: JsonObject;
  /** Where SSH reached the first machine. */
  readonly host: string;
  readonly now: Date;
}

export interface Translation {
  readonly name: string;
  readonly settings: readonly Setting[];
  readonly unresolved: readonly string[];
  readonly notes: readonly string[];
  /** By their paths from the cluster file's folder. */
  readonly copies: ReadonlyMap<string, Secret>;
  readonly keys: KeptKeys;
  /** The encryption providers for Secrets, as JSON. */
  readonly providers: Secret;
}

/** What the parts of the translation share. */
interface Situation {
  readonly survey: Survey;
  /** In the file's order. */
  readonly nodes: readonly SurveyedNode[];
  readonly controllers: readonly SurveyedNode[];
  /** That of the machine which the user named. */
  readonly apiServer: StaticPod;
  readonly name: string;
  readonly version: string;
  readonly domain: string;
  readonly dnsAddress: string;
  readonly schedulable: boolean;
  readonly keys: KeptKeys;
  readonly copies: Copies;
}

/** Turns what runs into a cluster file's settings, or throws all the reasons why it cannot be taken over. It is pure. */
export function translate(survey: Survey, choices: Choices): Translation {
  const situation = situationOf(survey, choices);
  const { name, keys, copies, apiServer } = situation;
  const parts = [
    basics(situation, choices),
    controlPlane(situation),
    services(situation),
    machines(situation, choices),
  ];
  const findings = accepted(parts.flatMap((part) => [...part]));
  const refusals = findings.flatMap((finding) => (finding.kind === "refusal" ? [finding.error] : []));
  throwAll("adopt.refused", "things keep this cluster from being taken over", refusals);
  const texts = (kind: Finding["kind"]): string[] => [
    ...new Set(findings.flatMap((finding) => (finding.kind === kind && "text" in finding ? [finding.text] : []))),
  ];
  return {
    name,
    settings: findings.filter(isSetting),
    unresolved: texts("unresolved"),
    notes: texts("note"),
    copies: copies.files,
    keys,
    providers: Secret.of(JSON.stringify(secretProviders(apiServer))),
  };
}

function kubeadmSetting({ objects }: Survey, path: string): string | undefined {
  return textAt(documentIn(textAt(objects["ConfigMap/kubeadm-config"], "data.ClusterConfiguration")), path);
}

function situationOf(survey: Survey, choices: Choices): Situation {
  const { compare } = new Intl.Collator("en", { numeric: true });
  const order = (each: SurveyedNode): string => `${roleOf(each)} ${each.node.metadata.name}`;
  const controllers = survey.nodes.filter((each) => roleOf(each) === "control-plane");
  const version = runningVersion(controllers);
  const apiServer = controllers[0] && staticPodOf(controllers[0].machine, "apiServer");
  const serviceAccount = apiServer && signingKeyOf(apiServer);
  if (!apiServer || !serviceAccount) {
    throw new BootkeelError("adopt.no-ca-key", "the key that signs service-account tokens cannot be read", {
      where: apiServer?.machine.label,
      fix: "Bootkeel needs it in the file that the API server's --service-account-signing-key-file names.",
    });
  }
  const names: KubeadmCa[] = ["kubernetes", "front-proxy", ...(survey.members.length > 0 ? ["etcd" as const] : [])];
  const holders = controllers.map(({ machine }) => machine);
  const authorities = Object.fromEntries(names.map((each) => [each, authorityOf(each, holders, choices.now)]));
  const kubeadmName = kubeadmSetting(survey, "clusterName")
    ?.toLowerCase()
    .match(/[a-z0-9]+/g)
    ?.join("-");
  const name = choices.name ?? kubeadmName ?? "kubernetes";
  return {
    survey,
    nodes: survey.nodes.toSorted((a, b) => compare(order(a), order(b))),
    controllers,
    apiServer,
    name,
    version,
    domain: kubeletValue(kubeletOf(apiServer.machine), "clusterDomain") || "cluster.local",
    dnsAddress: nthAddress(serviceRanges(apiServer.machine)[0] ?? "", 10),
    schedulable: controllers.some(({ node }) => !taintsOn(node).includes(RESERVING_TAINT)),
    keys: { authorities, serviceAccount },
    copies: new Copies(`${name}-files`),
  };
}

function onEach(nodes: readonly SurveyedNode[], find: (node: SurveyedNode) => Findings): ByMachine {
  return new Map(nodes.map((each) => [each.node.metadata.name, [...find(each)]]));
}

function* basics({ name, version, keys }: Situation, { source, ssh }: Choices): Findings {
  yield essential("apiVersion", "bootkeel/v1");
  yield essential("kind", "Cluster");
  yield essential("name", name);
  yield setting("deletionProtection", true, "`bootkeel destroy` refuses while this is on.");
  yield essential("kubernetes.version", version, "What runs now. Raise it only after the takeover.");
  if (source) yield essential("kubernetes.source", source);
  yield essential("platform.type", "ssh");
  if (Object.keys(ssh).length > 0) yield essential("platform.ssh", ssh);
  const [authority] = certificatesIn(keys.authorities.kubernetes?.cert);
  if (authority?.publicKey.asymmetricKeyType === "rsa") yield setting("security.keyAlgorithm", "rsa");
}

function* controlPlane(situation: Situation): Findings {
  const { survey, controllers, apiServer, name, domain, schedulable, copies } = situation;
  yield* nameSettings(controllers, kubeadmSetting(survey, "controlPlaneEndpoint"), domain);
  yield setting("controlPlane.schedulable", schedulable);
  yield* agreed(
    onEach(controllers, function* (controller) {
      const pod = staticPodOf(controller.machine, "apiServer") ?? apiServer;
      yield* etcdSettings(pod);
      yield* networkSettings(controller.machine, survey, proxyRangesOf(survey));
      yield* componentSettings(controller, name);
      yield* apiServerSettings(pod, controller, survey, domain);
      yield* authenticationSettings(pod);
    }),
  );
  yield* memberFindings(survey, controllers);
  if (survey.members.length === 0) yield* externalEtcdFiles(apiServer, copies);
  yield* encryptionFindings(controllers.flatMap(({ machine }) => staticPodOf(machine, "apiServer") ?? []));
}

function* services({ survey, apiServer: { machine }, domain, dnsAddress }: Situation): Findings {
  if (domain !== "cluster.local") yield essential("network.clusterDomain", domain);
  yield* dnsSettings(survey, domain, dnsAddress);
  yield* kubeProxySettings(survey, knownPodRanges(machine, proxyRangesOf(survey)), serviceRanges(machine));
}

function* machines(situation: Situation, { host }: Choices): Findings {
  const { survey, nodes, apiServer, name, version, domain, dnsAddress, schedulable, keys, copies } = situation;
  const families = serviceRanges(apiServer.machine).map(familyOf);
  for (const [index, each] of nodes.entries()) {
    const addresses = families.flatMap((family) => addressesOf(each.node).filter((one) => familyOf(one) === family));
    yield essential(["machines", index, "name"], each.node.metadata.name);
    yield essential(["machines", index, "role"], roleOf(each));
    yield essential(["machines", index, "address"], oneOrTwo(addresses));
    if (each === survey.nodes[0] && host !== addresses[0]) yield essential(["machines", index, "ssh", "host"], host);
  }
  const comment = "Each machine keeps its own. On a new machine that has none, set this to bootkeel.";
  yield essential("machineDefaults.containerd.use", "existing", comment);
  yield* placed(
    nodes,
    onEach(nodes, function* (each) {
      yield* nodeFindings(each, version);
      yield* trustFindings(each.machine, keys);
      yield* nodeSettings(each, schedulable);
      yield* kubeletSettings(each.machine, { clusterDomain: domain, clusterDNS: [dnsAddress] });
      yield* namedFiles(each, name, copies);
    }),
  );
}
