import { sha256 } from "../../base/digest.ts";
import type { JsonObject } from "../../base/json.ts";
import { mergeJson } from "../../base/merge.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { labelsFor, part, service } from "../addons/parts.ts";

export const NAMESPACE = "monitoring";
/** Lets the pod's user read its Secrets and write its volumes. */
export const OWN_VOLUMES = { fsGroup: 65_532, fsGroupChangePolicy: "OnRootMismatch" } as const;

/** The workload with more of its `spec`, and with pods that are replaced when their `settings` change. */
export function configured(workload: KubeObject, settings: unknown, spec: JsonObject = {}): KubeObject {
  const template = { metadata: { annotations: { "bootkeel.io/config": sha256(JSON.stringify(settings)) } } };
  return mergeJson(workload, { spec: { template, ...spec } }) as KubeObject;
}

/** A Service for the pods' port `http`, and a policy that keeps other namespaces from them: they ask for no login. */
export function privateService(name: string, port: number): KubeObject[] {
  const podSelector = { matchLabels: labelsFor(name) };
  return [
    service(name, [{ name: "http", port, protocol: "TCP", targetPort: "http" }]),
    part("networking.k8s.io/v1", "NetworkPolicy", name, {
      spec: { podSelector, policyTypes: ["Ingress"], ingress: [{ from: [{ podSelector: {} }] }] },
    }),
  ];
}
