import { isJsonObject, type JsonObject } from "../../base/json.ts";
import { mergeJson } from "../../base/merge.ts";
import type { KubeClient } from "../../kube/client.ts";
import { unlessRefused } from "../../kube/error.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { objectPath, withQuery } from "../../kube/paths.ts";
import type { Stored } from "../../kube/types.ts";
import { type ClusterRun, type StepContext, withApi } from "../actions/context.ts";
import { deleteObjects } from "../actions/objects.ts";
import { awaitNone } from "../actions/waiting.ts";
import { objectKey } from "../desired.ts";
import { withRevision } from "../observe/objects.ts";
import { factsOf } from "../observed.ts";
import { metadataOnly } from "../rotate/secrets.ts";
import type { ObjectReference } from "../step.ts";
import { whyWorkloadsNotReady } from "../workloads.ts";
import { RENEWAL_BINDING, RETIRED_OBJECTS } from "./kubeadm-objects.ts";

const DNS_ADVICE = "The former pods go on serving. See `kubectl -n kube-system describe pods -l k8s-app=kube-dns`.";

/** Makes kubeadm's objects what Bootkeel renders. A DaemonSet keeps its pods, for `swapProxy` to replace in turn. */
export async function takeObjects(context: StepContext<ClusterRun>, wanted: readonly ObjectReference[]): Promise<void> {
  const objects = chosen(context.desired.objects, wanted);
  for (const object of objects) {
    await withApi(context, async (client) => {
      while (!(await unlessRefused([409], takeFields(client, object))));
      await client.apply(withRevision(held(object)));
    });
  }
  await awaitDeployments(context, objects);
}

/** Puts back what `adopt` read. With `holdsPods`, a DaemonSet keeps its pods. */
export async function putBackObjects(
  context: StepContext<ClusterRun>,
  wanted: readonly ObjectReference[],
  holdsPods: boolean,
): Promise<void> {
  const objects = chosen(context.desired.kubeadmObjects ?? [], wanted);
  for (const object of objects) {
    await withApi(context, async (client) => {
      const body = holdsPods ? held(object) : object;
      const path = objectPath(object);
      const live = await client.get<KubeObject>(path);
      if (!live) await client.request("POST", path.slice(0, path.lastIndexOf("/")), { body });
      else await client.request("PUT", path, { body: withVersionOf(live, body) });
    });
  }
  await awaitDeployments(context, objects);
}

/** The join tokens are not kept for the way back: they are secrets, and a new one takes one command. */
export async function retireKubeadm(context: StepContext): Promise<void> {
  const selector = { fieldSelector: "type=bootstrap.kubernetes.io/token" };
  const path = withQuery("/api/v1/namespaces/kube-system/secrets", selector);
  const tokens = await withApi(context, (client) =>
    client.list<Stored>(path, metadataOnly("PartialObjectMetadataList")),
  );
  const secrets = tokens.map(({ metadata }) => ({ apiVersion: "v1", kind: "Secret", metadata }));
  await deleteObjects(context, [...secrets, ...RETIRED_OBJECTS.filter((object) => object !== RENEWAL_BINDING)]);
}

function chosen(objects: readonly KubeObject[], wanted: readonly ObjectReference[]): KubeObject[] {
  return wanted.flatMap((reference) => objects.find((object) => objectKey(object) === objectKey(reference)) ?? []);
}

function held(object: KubeObject): KubeObject {
  if (object.kind !== "DaemonSet" || !isJsonObject(object.spec)) return object;
  return { ...object, spec: { ...object.spec, updateStrategy: { type: "OnDelete" } } };
}

/** Only a Service insists on it. The others go without, since their controllers write to them all the time. */
function withVersionOf(live: KubeObject, object: KubeObject): KubeObject {
  const { resourceVersion } = (live as Stored).metadata;
  return object.kind === "Service"
    ? ({ ...object, metadata: { ...object.metadata, resourceVersion } } as KubeObject)
    : object;
}

type Manager = JsonObject & { readonly subresource?: string; readonly fieldsV1?: JsonObject };

/**
 * An apply removes only the fields that its own manager holds. So Bootkeel becomes the holder of all that kubeadm or
 * a hand has set, apart from labels and annotations, which other tools may go by.
 */
async function takeFields(client: KubeClient, object: KubeObject): Promise<void> {
  const path = objectPath(object);
  const live = await client.get<Stored & { metadata: { managedFields?: Manager[] } }>(path);
  const { managedFields = [], resourceVersion } = live?.metadata ?? {};
  const isOwn = ({ manager, operation }: Manager): boolean => manager === "bootkeel" && operation === "Apply";
  let fieldsV1: JsonObject = {};
  const others = managedFields.flatMap((entry): Manager[] => {
    if (entry.subresource === "status") return [entry];
    const { "f:metadata": metadata, ...rest } = entry.fieldsV1 ?? {};
    fieldsV1 = mergeJson(fieldsV1, isOwn(entry) ? (entry.fieldsV1 ?? {}) : rest);
    return metadata && !isOwn(entry) ? [{ ...entry, fieldsV1: { "f:metadata": metadata } }] : [];
  });
  if (Object.keys(fieldsV1).length === 0) return;
  const own = {
    manager: "bootkeel",
    operation: "Apply",
    apiVersion: object.apiVersion,
    fieldsType: "FieldsV1",
    fieldsV1,
  };
  await client.mergePatch(path, { metadata: { resourceVersion, managedFields: [...others, own] } });
}

/** A cluster with no pod network of Bootkeel's is otherwise not asked for its DNS, but this one had it. */
function awaitDeployments(context: StepContext<ClusterRun>, objects: readonly KubeObject[]): Promise<void> {
  const deployments = objects.filter(({ kind }) => kind === "Deployment");
  const absent = context.desired.machines.filter(({ name }) => !factsOf(context.observed, name)).length;
  const remaining = async (): Promise<string[]> => {
    const reason = await withApi(context, (client) => whyWorkloadsNotReady(client, deployments, absent));
    return reason ? [reason] : [];
  };
  return awaitNone(context, remaining, { code: "cluster.not-ready", fix: DNS_ADVICE });
}
