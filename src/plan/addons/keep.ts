import pLimit from "p-limit";
import { hasStatus } from "../../kube/client.ts";
import type { KubeObject } from "../../kube/objects.ts";
import type { Stored } from "../../kube/types.ts";
import { crdSpecOf } from "../../render/addons/tidy.ts";
import { collectionOf, type Resources } from "./resources.ts";

export const REQUESTS_AT_ONCE = 12;
/** What Kubernetes and controllers make by themselves in a namespace. */
const INCIDENTAL = /^(?:(?:Event|Endpoints|Lease|PodMetrics) .*|ServiceAccount default|ConfigMap kube-root-ca\.crt)$/;

/** Why deleting this would lose something of the user's, if it would. `doomed` holds the uids of what goes with it. */
export async function reasonToKeep(
  resources: Resources,
  object: KubeObject,
  doomed: ReadonlySet<unknown>,
): Promise<string | undefined> {
  const { kind, metadata } = object;
  if (kind === "PersistentVolumeClaim" || kind === "PersistentVolume") return "it is a volume";
  if (metadata.annotations?.["helm.sh/resource-policy"] === "keep") return "its chart asks for that";
  if (kind === "Namespace") {
    const stranger = await strangerIn(resources, metadata.name, doomed);
    return stranger && `it still holds ${stranger}`;
  }
  const crd = crdSpecOf(object);
  if (crd) {
    const version = crd.versions.find(({ served }) => served)?.name;
    const items = await listed(resources, `/apis/${crd.group}/${version}/${crd.names.plural}`);
    if (!items) return "its objects cannot be listed";
    const left = items.filter((item) => !doomed.has(item.metadata.uid));
    return left.length > 0 ? `it still has objects, such as ${left[0]?.metadata.name}` : undefined;
  }
  return undefined;
}

/** The uids of the objects whose deletion would take a claim with it: its owners, their owners, and so on. */
export async function ownersOfClaims(resources: Resources): Promise<Set<unknown>> {
  const uids = new Set<unknown>();
  const climb = async ({ metadata }: KubeObject): Promise<void> => {
    for (const { apiVersion, kind, name, uid } of (metadata.ownerReferences ?? []) as readonly Owner[]) {
      // A pod's claim is an ephemeral volume.
      if (kind === "Pod" || uids.has(uid)) continue;
      uids.add(uid);
      const owner = await resources.get({ apiVersion, kind, metadata: { name, namespace: metadata.namespace } });
      if (owner) await climb(owner);
    }
  };
  await pLimit(REQUESTS_AT_ONCE).map(await resources.client.list<KubeObject>("/api/v1/persistentvolumeclaims"), climb);
  return uids;
}

type Owner = Readonly<Record<"apiVersion" | "kind" | "name" | "uid", string>>;

async function strangerIn(
  resources: Resources,
  namespace: string,
  doomed: ReadonlySet<unknown>,
): Promise<string | undefined> {
  const limit = pLimit(REQUESTS_AT_ONCE);
  const groups = await limit.map(await resources.apiVersions(), async (apiVersion) =>
    (await resources.of(apiVersion))
      .filter(({ namespaced, verbs }) => namespaced && verbs.includes("list"))
      .map((resource) => ({ kind: resource.kind, path: collectionOf(apiVersion, resource, namespace) })),
  );
  const strangers = await limit.map(groups.flat(), async ({ kind, path }) => {
    const items = await listed(resources, path);
    if (!items) return [`objects of the kind ${kind} that cannot be listed`];
    const isDerived = ({ metadata }: Stored): boolean =>
      kind !== "PersistentVolumeClaim" && (metadata.ownerReferences?.length ?? 0) > 0;
    return items
      .filter((item) => !doomed.has(item.metadata.uid) && !isDerived(item))
      .map((item) => `${kind} ${item.metadata.name}`)
      .filter((name) => !INCIDENTAL.test(name));
  });
  return strangers.flat()[0];
}

async function listed({ client }: Resources, path: string): Promise<Stored[] | undefined> {
  const accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
  try {
    return (await client.request<{ items: Stored[] | null }>("GET", path, { accept })).items ?? [];
  } catch (error) {
    // A conversion webhook or an aggregated server is down.
    if (hasStatus(error, 404, 500, 503)) return undefined;
    throw error;
  }
}
