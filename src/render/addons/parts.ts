import type { JsonObject } from "../../base/json.ts";
import type { KubeObject } from "../../kube/objects.ts";
import type { KeyPair } from "../../pki/credentials.ts";
import type { AddonContext } from "./addon.ts";

export const RBAC = "rbac.authorization.k8s.io";
export const READ = ["get", "list", "watch"];
export const CONFINED = {
  allowPrivilegeEscalation: false,
  readOnlyRootFilesystem: true,
  capabilities: { drop: ["ALL"] },
};

/** An object that takes its addon's namespace, unless `metadata` names another or its kind has none. */
export function part(
  apiVersion: string,
  kind: string,
  name: string,
  body: JsonObject = {},
  metadata: JsonObject = {},
): KubeObject {
  return { apiVersion, kind, metadata: { name, ...metadata }, ...body };
}

/** `resources` has spaces between. Without `names`, it covers all of their objects. */
export function rule(
  group: string,
  resources: string,
  verbs: readonly string[],
  names?: readonly string[],
): JsonObject {
  return { apiGroups: [group], resources: resources.split(" "), ...(names && { resourceNames: names }), verbs };
}

export function account(namespace: string, name: string): JsonObject {
  return { kind: "ServiceAccount", namespace, name };
}

export function subject(kind: "User" | "Group", name: string): JsonObject {
  return { apiGroup: RBAC, kind, name };
}

export function role(
  kind: "Role" | "ClusterRole",
  name: string,
  rules: readonly JsonObject[],
  metadata?: JsonObject,
): KubeObject {
  return part(`${RBAC}/v1`, kind, name, { rules }, metadata);
}

/** With `namespace`, it grants the role there only. */
export function binding(
  name: string,
  to: { readonly kind: "Role" | "ClusterRole"; readonly name: string; readonly namespace?: string },
  subjects: readonly JsonObject[],
): KubeObject {
  const { namespace, ...roleRef } = to;
  const kind = namespace ? "RoleBinding" : "ClusterRoleBinding";
  return part(`${RBAC}/v1`, kind, name, { roleRef: { apiGroup: RBAC, ...roleRef }, subjects }, { namespace });
}

export function grant(name: string, to: JsonObject, rules: readonly JsonObject[]): KubeObject[] {
  return [role("ClusterRole", name, rules), binding(name, { kind: "ClusterRole", name }, [to])];
}

/** The same within one namespace, which must be the addon's. */
export function localGrant(
  name: string,
  namespace: string,
  to: JsonObject,
  rules: readonly JsonObject[],
): KubeObject[] {
  return [role("Role", name, rules), binding(name, { kind: "Role", name, namespace }, [to])];
}

export function tlsSecret({ conceal }: AddonContext, name: string, pair: KeyPair, more: JsonObject = {}): KubeObject {
  const stringData = { "tls.crt": pair.cert, "tls.key": conceal(pair.key), ...more };
  return part("v1", "Secret", name, { type: "kubernetes.io/tls", stringData });
}

/** A CA's certificates, where clients can fetch them. */
export function publishedCa(name: string, bundle: string, labels?: JsonObject): KubeObject {
  return part("v1", "ConfigMap", name, { data: { "ca.crt": bundle } }, { namespace: "kube-public", labels });
}

export function labelsFor(name: string): JsonObject {
  return { "app.kubernetes.io/name": name };
}

export function service(name: string, ports: readonly JsonObject[]): KubeObject {
  return part("v1", "Service", name, { spec: { selector: labelsFor(name), ports } });
}

type Kind = "Deployment" | "DaemonSet";

export function workloadOf(kind: Kind, name: string, pod: JsonObject): KubeObject {
  const labels = labelsFor(name);
  const template = { metadata: { labels }, spec: pod };
  return part("apps/v1", kind, name, { spec: { selector: { matchLabels: labels }, template } }, { labels });
}

interface Pod {
  readonly container?: JsonObject;
  /** By name, where each is mounted and its source. Secrets and ConfigMaps are mounted read-only. */
  readonly volumes?: Readonly<Record<string, readonly [mountPath: string, source: JsonObject]>>;
  readonly pod?: JsonObject;
  readonly security?: JsonObject;
}

/** A workload of one container, which meets the `restricted` Pod Security level but for any host ports. */
export function workload(kind: Kind, name: string, { container, volumes, pod, security }: Pod): KubeObject {
  const user = { runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532 };
  const mounted = volumes && Object.entries(volumes);
  const volumeMounts = mounted?.map(([volume, [mountPath, { secret, configMap }]]) => ({
    name: volume,
    mountPath,
    ...((secret || configMap) && { readOnly: true }),
  }));
  return workloadOf(kind, name, {
    serviceAccountName: name,
    nodeSelector: { "kubernetes.io/os": "linux" },
    securityContext: { ...user, seccompProfile: { type: "RuntimeDefault" }, ...security },
    containers: [{ name, securityContext: CONFINED, ...container, volumeMounts }],
    ...pod,
    ...(mounted && { volumes: mounted.map(([volume, [, source]]) => ({ name: volume, ...source })) }),
  });
}
