import type { JsonObject } from "../../base/json.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { part, RBAC } from "../addons/parts.ts";
import { MANAGED_BY } from "../pod.ts";

export interface Subject {
  readonly kind: "User" | "Group" | "ServiceAccount";
  readonly name: string;
}

export function clusterObject(apiVersion: string, kind: string, name: string, body: JsonObject): KubeObject {
  return part(apiVersion, kind, name, body, { labels: MANAGED_BY });
}

export function systemObject(
  apiVersion: string,
  kind: string,
  name: string,
  body: JsonObject,
  labels: Readonly<Record<string, string>> = {},
): KubeObject {
  return part(apiVersion, kind, name, body, { namespace: "kube-system", labels: { ...MANAGED_BY, ...labels } });
}

export function clusterBinding(name: string, role: string, subject: Subject): KubeObject {
  return clusterObject(`${RBAC}/v1`, "ClusterRoleBinding", name, binding("ClusterRole", role, subject));
}

/** A ClusterRole and its binding to one subject. */
export function clusterGrant(name: string, subject: Subject, rules: readonly JsonObject[]): KubeObject[] {
  return [clusterObject(`${RBAC}/v1`, "ClusterRole", name, { rules }), clusterBinding(name, name, subject)];
}

/** A Role in kube-system and its binding to one subject. */
export function systemGrant(name: string, subject: Subject, rules: readonly JsonObject[]): KubeObject[] {
  return [
    systemObject(`${RBAC}/v1`, "Role", name, { rules }),
    systemObject(`${RBAC}/v1`, "RoleBinding", name, binding("Role", name, subject)),
  ];
}

function binding(kind: string, name: string, subject: Subject): JsonObject {
  const scope = subject.kind === "ServiceAccount" ? { namespace: "kube-system" } : { apiGroup: RBAC };
  return { roleRef: { apiGroup: RBAC, kind, name }, subjects: [{ ...subject, ...scope }] };
}
