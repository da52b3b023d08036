import pLimit from "p-limit";
import { hasStatus } from "../../kube/client.ts";
import type { KubeObject } from "../../kube/objects.ts";
import type { Stored } from "../../kube/types.ts";
import { crdSpecOf, groupOf } from "../../render/addons/normalize.ts";
import type { ObjectReference } from "../step.ts";
import { collectionOf, REQUESTS_AT_ONCE, type Resources } from "./resources.ts";

/** What Kubernetes and controllers make by themselves in a namespace, as `group/Kind name`. */
const INCIDENTAL =
  /^(?:(?:\/Event|events\.k8s\.io\/Event|\/Endpoints|coordination\.k8s\.io\/Lease) .*|\/ServiceAccount default|\/ConfigMap kube-root-ca\.crt)$/;
/** These APIs store nothing, so it does not matter whether they answer. */
const METRICS = /^(?:custom\.|external\.)?metrics\.k8s\.io\//;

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
    const stranger = await strangerIn(resources, metadata.name, new Set([...doomed, metadata.uid]));
    return stranger && `it still holds ${stranger}`;
  }
  const crd = crdSpecOf(object);
  if (!crd) return undefined;
  const version = crd.versions.find(({ served }) => served)?.name;
  const items = await listed(resources, `/apis/${crd.group}/${version}/${crd.names.plural}`);
  if (!items) return "its objects cannot be listed";
  const left = items.find((item) => !doomed.has(item.metadata.uid));
  return left && `it still has objects, such as ${left.metadata.name}`;
}

/** Gives the reason to keep an object whose deletion would take a claim with it: its owners, their owners, and so on. */
export async function claimGuard(resources: Resources): Promise<(object: KubeObject) => string | undefined> {
  const uids = new Set<unknown>();
  /** Owners whose own owners cannot be seen. */
  const hidden: ObjectReference[] = [];
  const climb = async (object: KubeObject): Promise<void> => {
    for (const { uid, reference } of ownersOf(object)) {
      // A pod's claim is an ephemeral volume.
      if ((reference.kind === "Pod" && reference.apiVersion === "v1") || uids.has(uid)) continue;
      uids.add(uid);
      const owner = await resources.get(reference);
      if (owner) await climb(owner);
      else if (await resources.isHidden(reference)) hidden.push(reference);
    }
  };
  await pLimit(REQUESTS_AT_ONCE).map(await resources.client.list<KubeObject>("/api/v1/persistentvolumeclaims"), climb);
  return ({ metadata: { uid, namespace } }) => {
    if (uids.has(uid)) return "a volume would go with it";
    // An owner is in the same namespace, or in none.
    const link = hidden.find(({ metadata }) => namespace === undefined || namespace === metadata.namespace);
    return link && `a volume might go with it, and ${link.apiVersion} does not answer`;
  };
}

type Owner = Readonly<Record<"apiVersion" | "kind" | "name" | "uid", string>>;

function ownersOf({ metadata }: Stored | KubeObject): { uid: string; reference: ObjectReference }[] {
  return ((metadata.ownerReferences ?? []) as readonly Owner[]).map(({ apiVersion, kind, name, uid }) => ({
    uid,
    reference: { apiVersion, kind, metadata: { name, namespace: metadata.namespace } },
  }));
}

async function strangerIn(
  resources: Resources,
  namespace: string,
  doomed: ReadonlySet<unknown>,
): Promise<string | undefined> {
  const { served, silent } = await resources.all();
  const kinds = served.filter(
    ({ apiVersion, namespaced, verbs }) => namespaced && verbs.includes("list") && !METRICS.test(apiVersion),
  );
  const lists = await pLimit(REQUESTS_AT_ONCE).map(kinds, async (resource) => ({
    resource,
    items: await listed(resources, collectionOf(resource.apiVersion, resource, namespace)),
  }));
  // An owner in the namespace is judged in its own turn.
  const covered = new Set([...doomed, ...lists.flatMap(({ items = [] }) => items.map(({ metadata }) => metadata.uid))]);
  for (const { resource, items } of lists) {
    const { kind } = resource;
    if (!items) return `objects of the kind ${kind} that cannot be listed`;
    for (const item of items) {
      const name = `${kind} ${item.metadata.name}`;
      if (doomed.has(item.metadata.uid) || INCIDENTAL.test(`${groupOf(resource)}/${name}`)) continue;
      if (kind === "PersistentVolumeClaim" || !(await goesWithOwners(resources, item, covered))) return name;
    }
  }
  const unknown = silent.find((apiVersion) => !METRICS.test(apiVersion));
  return unknown && `whatever ${unknown} keeps there, which does not answer`;
}

/** Whether it has owners, and each is `covered`, going or gone. One that belongs to no namespace may well stay. */
async function goesWithOwners(resources: Resources, item: Stored, covered: ReadonlySet<unknown>): Promise<boolean> {
  const owners = ownersOf(item);
  for (const { uid, reference } of owners.filter((owner) => !covered.has(owner.uid))) {
    const live = await resources.get(reference);
    if (live ? live.metadata.uid === uid && !live.metadata.deletionTimestamp : await resources.isHidden(reference))
      return false;
  }
  return owners.length > 0;
}

async function listed({ client }: Resources, path: string): Promise<Stored[] | undefined> {
  const accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
  try {
    return await client.list<Stored>(path, { accept });
  } catch (error) {
    // A conversion webhook or an aggregated server is down.
    if (hasStatus(error, 404, 500, 503)) return undefined;
    throw error;
  }
}
