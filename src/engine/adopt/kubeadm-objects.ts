import type { JsonObject } from "../../base/json.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { objectPath } from "../../kube/paths.ts";
import { RBAC } from "../../render/addons/parts.ts";
import type { ObjectReference } from "../step.ts";

function inSystem(apiVersion: string, kind: string, name: string): ObjectReference {
  return { apiVersion, kind, metadata: { name, namespace: "kube-system" } };
}

function binding(name: string): ObjectReference {
  return { apiVersion: `${RBAC}/v1`, kind: "ClusterRoleBinding", metadata: { name: `kubeadm:${name}` } };
}

/** Kubelets renew their certificates by it, until Bootkeel's agents approve those. */
export const RENEWAL_BINDING = binding("node-autoapprove-certificate-rotation");

export const PROXY_OBJECTS = [
  inSystem("v1", "ServiceAccount", "kube-proxy"),
  inSystem("v1", "ConfigMap", "kube-proxy"),
  inSystem("apps/v1", "DaemonSet", "kube-proxy"),
];

export const DNS_OBJECTS = [
  inSystem("v1", "ServiceAccount", "coredns"),
  inSystem("v1", "ConfigMap", "coredns"),
  inSystem("v1", "Service", "kube-dns"),
  inSystem("apps/v1", "Deployment", "coredns"),
];

/**
 * `kubeadm upgrade` and `kubeadm join` stop without the ConfigMaps, and the bindings let a join token become any Node.
 * `kubeadm:cluster-admins` is not among them: the kubeconfigs that kubeadm issued need it.
 */
export const RETIRED_OBJECTS = [
  inSystem("v1", "ConfigMap", "kubeadm-config"),
  inSystem("v1", "ConfigMap", "kubelet-config"),
  ...["get-nodes", "kubelet-bootstrap", "node-autoapprove-bootstrap"].map(binding),
  RENEWAL_BINDING,
];

/** Those that exist, in a form that can be put back. */
export async function readKubeadmObjects(client: Pick<KubeClient, "get">): Promise<JsonObject[]> {
  const references = [...PROXY_OBJECTS, ...DNS_OBJECTS, ...RETIRED_OBJECTS];
  const found = await Promise.all(references.map((reference) => client.get<KubeObject>(objectPath(reference))));
  return found.flatMap((object) => {
    if (!object) return [];
    const { status: _, metadata, ...fields } = object;
    const { name, namespace, labels, annotations } = metadata;
    return JSON.parse(JSON.stringify({ ...fields, metadata: { name, namespace, labels, annotations } }));
  });
}
