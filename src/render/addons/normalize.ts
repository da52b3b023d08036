import { isJsonObject, type Json } from "../../base/json.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { CONCEALED, isSecret } from "./resolved.ts";

/** Any other kind is taken to be namespaced. Where that is wrong, the API's discovery corrects it. */
const CLUSTER_KINDS = `APIService CertificateSigningRequest ClusterRole ClusterRoleBinding ClusterTrustBundle CSIDriver
  CSINode CustomResourceDefinition DeviceClass FlowSchema IngressClass IPAddress MutatingAdmissionPolicy
  MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Namespace Node PersistentVolume PriorityClass
  PriorityLevelConfiguration RuntimeClass ServiceCIDR StorageClass ValidatingAdmissionPolicy
  ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttachment VolumeAttributesClass`.split(/\s+/);

export interface CrdSpec {
  readonly group: string;
  readonly scope: string;
  readonly names: { readonly kind: string; readonly plural: string };
  readonly versions: readonly { readonly name: string; readonly served: boolean }[];
}

export function crdSpecOf(object: KubeObject): CrdSpec | undefined {
  return object.kind === "CustomResourceDefinition" ? (object.spec as unknown as CrdSpec) : undefined;
}

export function groupOf({ apiVersion }: Pick<KubeObject, "apiVersion">): string {
  return apiVersion.includes("/") ? apiVersion.slice(0, apiVersion.indexOf("/")) : "";
}

/** Names one object whatever its version. */
export function identityOf(object: Pick<KubeObject, "apiVersion" | "kind" | "metadata">): string {
  return [groupOf(object), object.kind, object.metadata.namespace ?? "", object.metadata.name].join("/");
}

/** Objects as the API stores them: each in its namespace or none, with no status, empty fields or `stringData`. */
export function tidied(objects: readonly KubeObject[], defaultNamespace: string): KubeObject[] {
  const crds = objects.flatMap((object) => crdSpecOf(object) ?? []);
  const isNamespaced = (object: KubeObject): boolean => {
    const crd = crds.find(({ group, names }) => group === groupOf(object) && names?.kind === object.kind);
    return crd ? crd.scope !== "Cluster" : !(CLUSTER_KINDS.includes(object.kind) && isBuiltIn(object));
  };
  return objects.map((written) => {
    const { status: _status, metadata, ...object } = withoutNulls(written) as KubeObject;
    const { namespace, uid: _uid, resourceVersion: _version, managedFields: _managers, ...kept } = metadata;
    const placed = { ...kept, ...(isNamespaced(written) && { namespace: namespace || defaultNamespace }) };
    return withData({ ...object, metadata: placed });
  });
}

export function isBuiltIn(object: Pick<KubeObject, "apiVersion">): boolean {
  return /^(?:\w*|(?:\w+|rbac\.authorization|flowcontrol\.apiserver)\.k8s\.io)$/.test(groupOf(object));
}

function withoutNulls(value: Json): Json {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (!isJsonObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).flatMap(([key, each]) =>
      each === null || each === undefined ? [] : [[key, withoutNulls(each)]],
    ),
  );
}

/** Server-side apply never removes a key that came as `stringData`. */
function withData(object: KubeObject): KubeObject {
  const { stringData, ...rest } = object;
  if (!isSecret(object) || !isJsonObject(stringData)) return object;
  const encoded = Object.entries(stringData).map(([key, value]) => {
    const text = String(value);
    return [key, text.startsWith(CONCEALED) ? text : Buffer.from(text).toString("base64")];
  });
  return { ...rest, data: { ...(isJsonObject(rest.data) && rest.data), ...Object.fromEntries(encoded) } };
}
