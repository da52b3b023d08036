import { durationMs } from "../../base/duration.ts";
import { isJsonObject } from "../../base/json.ts";
import { bootOf, joinPoolsOf, POOL_LABEL, placesOf, usesTokens } from "../../config/boot.ts";
import type { Cluster } from "../../config/cluster.ts";
import { isExternal } from "../../config/external-provider.ts";
import type { Machine } from "../../config/machine.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { splitHostPort } from "../../net/address.ts";
import type { LeafRequest } from "../../pki/credentials.ts";
import { rule } from "../addons/parts.ts";
import type { AgentConfig, AgentIdentity } from "../agent-config.ts";
import { instanceRole } from "../cloud/instance-role.ts";
import { file, pairFiles } from "../components/component.ts";
import type { Context } from "../context.ts";
import { INVENTORY, type Inventory } from "../inventory.ts";
import type { MachineFile, Manifest } from "../machine-config.ts";
import { clusterGrant, systemGrant } from "../manifests/objects.ts";
import { labelsOf, taintsOf } from "../node.ts";
import { PATHS, pairAt } from "../paths.ts";
import { PORTS } from "../ports.ts";
import { ARTIFACT_CACHE } from "./artifact-cache.ts";
import { JOINER } from "./names.ts";
import { PLACEHOLDER, placeholderFor } from "./placeholder.ts";

export const CATALOG = {
  path: "/etc/bootkeel/catalog/catalog.json",
  secrets: "/etc/bootkeel/catalog/secrets",
} as const;
const SERVING = pairAt(`${PATHS.agentPki}/config-server`);
const CLIENT = pairAt(`${PATHS.agentPki}/joiner`);
const ROOT_CA = `${PATHS.agentPki}/root-ca.crt`;

export function configServerLeaves(cluster: Cluster, { name, addresses }: Machine): LeafRequest[] {
  if (!usesTokens(cluster)) return [];
  const { endpoint, vip } = cluster.controlPlane;
  const shared = [bootOf(cluster).joinEndpoint, endpoint, vip].flatMap((text) =>
    text ? splitHostPort(text).host : [],
  );
  const names = [name, ...addresses, ...shared];
  return [
    { id: `config-server/${name}`, ca: "root", commonName: "bootkeel-config-server", names, usages: ["server"] },
    { id: `joiner/${name}`, ca: "kubernetes", commonName: JOINER, usages: ["client"] },
  ];
}

/** The agent's share in joining: the config server on a controller, and a pool instance's way to the inventory and to images. */
export function joinRole(
  { cluster, credentials }: Context,
  machine: Machine,
  reader: AgentIdentity,
): { readonly settings: Partial<AgentConfig>; readonly files: readonly MachineFile[] } {
  const rootCa = (): MachineFile => file(ROOT_CA, credentials.authority("root").bundle);
  if (machine.name === PLACEHOLDER.name) {
    const renewed = `${PATHS.kubelet}/pki/kubelet-client-current.pem`;
    const images = { port: PORTS.configServer, ca: ROOT_CA };
    return {
      settings: { reader: { ...reader, renewed }, images, ...instanceRole(cluster, machine, true) },
      files: [rootCa()],
    };
  }
  if (machine.role !== "control-plane" || !usesTokens(cluster))
    return { settings: instanceRole(cluster, machine, false), files: [] };
  const places = { catalog: CATALOG.path, secrets: CATALOG.secrets, stock: ARTIFACT_CACHE, ca: ROOT_CA };
  return {
    settings: { configServer: { port: PORTS.configServer, serving: SERVING, client: CLIENT, ...places } },
    files: [
      rootCa(),
      ...pairFiles(credentials, `config-server/${machine.name}`, SERVING),
      ...pairFiles(credentials, `joiner/${machine.name}`, CLIENT),
    ],
  };
}

export function joinInventory(context: Context): Pick<Inventory, "tokens" | "pools" | "encapsulation"> {
  const { cluster, credentials, podRanges } = context;
  if (!usesTokens(cluster) || !credentials.tokens) return {};
  const pools = joinPoolsOf(cluster).map((pool) => {
    const placeholder = placeholderFor(cluster, pool);
    return {
      name: pool.name,
      addresses: pool.join.addresses,
      places: placesOf(pool).map((place) => podRanges[place] ?? []),
      labels: { ...labelsOf(placeholder), [POOL_LABEL]: pool.name },
      taints: taintsOf(context, placeholder),
      ...(isExternal(placeholder.settings) && { external: true }),
      forgetAfterMs: durationMs(pool.join.forgetAfter),
      count: pool.min ?? pool.count,
    };
  });
  const { publicKey, serials } = credentials.tokens;
  const { encapsulation } = cluster.network;
  return { tokens: { publicKey, serials }, pools, ...(pools.length > 0 && { encapsulation }) };
}

export function joinRbac({ cluster }: Context): KubeObject[] {
  if (!usesTokens(cluster)) return [];
  const joiner = { kind: "User", name: JOINER } as const;
  return [
    ...systemGrant(JOINER, joiner, [rule("", "configmaps", ["get", "patch"], [INVENTORY.name])]),
    ...clusterGrant(JOINER, joiner, [
      rule("", "nodes", ["get", "list", "watch", "delete"]),
      rule("certificates.k8s.io", "certificatesigningrequests", ["create", "get"]),
    ]),
  ];
}

/** A pool's instance has only its kubelet's certificate, so kubelets may read what the agents beside them may. */
export function sharedWithNodes(cluster: Cluster, group: string, manifests: Manifest[]): Manifest[] {
  if (joinPoolsOf(cluster).length === 0) return manifests;
  const share = (object: KubeObject): KubeObject => {
    const subjects = Array.isArray(object.subjects) ? object.subjects.filter(isJsonObject) : [];
    const agents = subjects.find(({ kind, name }) => kind === "Group" && name === group);
    return agents ? { ...object, subjects: [...subjects, { ...agents, name: "system:nodes" }] } : object;
  };
  return manifests.map((manifest) => ({ ...manifest, objects: manifest.objects.map(share) }));
}
