import { IMAGES } from "../../config/versions.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { account, grant, part, rule, workload } from "../addons/parts.ts";
import type { Context } from "../context.ts";
import { NAMESPACE, privateService } from "./objects.ts";

export const STATE_METRICS = { name: "kube-state-metrics", port: 8080 } as const;

/** By API group. Secrets and ConfigMaps are left out, since listing them reads them. */
const RESOURCES = {
  "": ["namespaces", "nodes", "persistentvolumeclaims", "persistentvolumes", "pods", "resourcequotas", "services"],
  apps: ["daemonsets", "deployments", "replicasets", "statefulsets"],
  autoscaling: ["horizontalpodautoscalers"],
  batch: ["cronjobs", "jobs"],
  policy: ["poddisruptionbudgets"],
};

/** No package holds it. */
export function hasStateMetrics({ release }: Context): boolean {
  return release.origin !== "packages";
}

export function stateMetrics(): KubeObject[] {
  const { name, port } = STATE_METRICS;
  const rules = Object.entries(RESOURCES).map(([group, kinds]) => rule(group, kinds.join(" "), ["list", "watch"]));
  const container = {
    image: IMAGES.stateMetrics,
    args: [`--port=${port}`, `--resources=${Object.values(RESOURCES).flat().join(",")}`],
    ports: [{ name: "http", containerPort: port }],
    readinessProbe: { httpGet: { path: "/healthz", port: "http" }, periodSeconds: 5 },
    resources: { requests: { cpu: "10m", memory: "64Mi" } },
  };
  return [
    part("v1", "ServiceAccount", name),
    ...grant(`bootkeel:${name}`, account(NAMESPACE, name), rules),
    workload("Deployment", name, { container }),
    ...privateService(name, port),
  ];
}
