import type { JsonObject } from "../../base/json.ts";
import type { KubeObject } from "../../kube/objects.ts";
import type { KeyPair } from "../../pki/credentials.ts";
import type { AddonContext } from "./addon.ts";

const RBAC = "rbac.authorization.k8s.io";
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

/** A workload of one container, which meets the `restricted` Pod Security level but for any host ports. */
export function workload(
  kind: "Deployment" | "DaemonSet",
  name: string,
  parts: { readonly container: JsonObject; readonly pod: JsonObject; readonly security?: JsonObject },
): KubeObject {
  const labels = labelsFor(name);
  const user = { runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532 };
  const spec = {
    serviceAccountName: name,
    nodeSelector: { "kubernetes.io/os": "linux" },
    securityContext: { ...user, seccompProfile: { type: "RuntimeDefault" }, ...parts.security },
    containers: [{ name, securityContext: CONFINED, ...parts.container }],
    ...parts.pod,
  };
  const template = { metadata: { labels }, spec };
  return part("apps/v1", kind, name, { spec: { selector: { matchLabels: labels }, template } }, { labels });
}
