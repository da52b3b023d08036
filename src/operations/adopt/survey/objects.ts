import type { JsonObject } from "../../../base/json.ts";
import { readKubeadmObjects } from "../../../engine/adopt/kubeadm-objects.ts";
import type { KubeClient } from "../../../kube/client.ts";
import { objectPath } from "../../../kube/paths.ts";
import type { Node } from "../../../kube/types.ts";
import { objectAt, textAt, wordsAt } from "../kubeadm/documents.ts";
import type { Survey } from "./types.ts";

const READ = [
  ["v1", "ConfigMap", "kubeadm-config"],
  ["v1", "ConfigMap", "kube-proxy"],
  ["v1", "ConfigMap", "coredns"],
  ["v1", "Service", "kube-dns"],
  ["apps/v1", "DaemonSet", "kube-proxy"],
  ["apps/v1", "Deployment", "coredns"],
] as const;

/** Enough to tell which range they are in. */
const SOME_PODS = "/api/v1/pods?limit=500&fieldSelector=status.phase%3DRunning";

export type ApiSurvey = Omit<Survey, "nodes" | "members"> & {
  readonly nodes: readonly Node[];
};

export async function surveyObjects(client: KubeClient): Promise<ApiSurvey> {
  const read = async ([apiVersion, kind, name]: (typeof READ)[number]): Promise<[string, JsonObject | undefined]> => [
    `${kind}/${name}`,
    await client.get<JsonObject>(objectPath({ apiVersion, kind, metadata: { name, namespace: "kube-system" } })),
  ];
  const [nodes, objects, replaced, budgets, services, pods] = await Promise.all([
    client.list<Node>("/api/v1/nodes"),
    Promise.all(READ.map(read)),
    readKubeadmObjects(client),
    client.list<JsonObject>("/apis/policy/v1/namespaces/kube-system/poddisruptionbudgets"),
    client.list<JsonObject>("/api/v1/services"),
    client.request<{ readonly items?: readonly JsonObject[] }>("GET", SOME_PODS),
  ]);
  return {
    nodes,
    objects: Object.fromEntries(objects),
    replaced,
    budgets,
    services: services.map((service) => ({
      name: `${textAt(service, "metadata.namespace")}/${textAt(service, "metadata.name")}`,
      clusterIP: textAt(service, "spec.clusterIP"),
      hasExternalIPs: wordsAt(service, "spec.externalIPs").length > 0,
    })),
    podAddresses: (pods.items ?? []).flatMap((pod) =>
      objectAt(pod, "spec").hostNetwork ? [] : (textAt(pod, "status.podIP") ?? []),
    ),
  };
}
