import type { JsonObject } from "../../../src/base/json.ts";

export type NodeName = "n1" | "n2";

export interface CastPod {
  /** `namespace/name`. */
  readonly id: string;
  readonly namespace: string;
  readonly name: string;
  readonly node: NodeName;
  readonly labels: Readonly<Record<string, string>>;
  readonly ports: readonly JsonObject[];
}

export const NAMESPACES = {
  shop: { team: "sales", env: "prod" },
  ops: { team: "infra", env: "prod" },
  lab: { team: "infra" },
} as const;

function pod(id: string, node: NodeName, tier: string | undefined, ...ports: JsonObject[]): CastPod {
  const [namespace = "", name = ""] = id.split("/");
  return { id, namespace, name, node, labels: { app: name, ...(tier && { tier }) }, ports };
}

/** Each listens on TCP 80 and 81 and on UDP 80, whatever it declares. */
export const PODS: readonly CastPod[] = [
  pod("shop/web", "n1", "front", { name: "http", containerPort: 80 }),
  pod("shop/api", "n2", "back", { name: "http", containerPort: 81 }),
  pod("shop/db", "n1", "back", { name: "sync", containerPort: 80, protocol: "UDP" }),
  pod("ops/web", "n2", "front", { name: "http", containerPort: 80 }),
  pod("ops/job", "n1", undefined),
  pod("lab/web", "n2", undefined),
];

/** A host beyond the nodes, with routes to the pods. */
export const OUTSIDE = "out";
export const PORTS = ["tcp80", "tcp81", "udp80"] as const;
/** A Service's port is this much above its pod's, which is the one that policies speak of. */
export const SERVICE_OFFSET = 8000;

export function namespaceObjects(more: JsonObject = {}): JsonObject[] {
  return Object.entries(NAMESPACES).map(([name, labels]) => ({
    apiVersion: "v1",
    kind: "Namespace",
    metadata: { name, labels: { ...labels, ...more } },
  }));
}

export function podObject(pod: CastPod, container: JsonObject, spec: JsonObject = {}): JsonObject {
  const { namespace, name, labels, node, ports } = pod;
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { namespace, name, labels },
    spec: { nodeName: node, terminationGracePeriodSeconds: 0, containers: [{ name, ports, ...container }], ...spec },
  };
}
