import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { JsonObject } from "../../../src/base/json.ts";
import { PROGRAMS_HOME } from "../../../src/engine/machine/scripts.ts";
import type { Project } from "../project.ts";
import { bundle } from "../scratch.ts";

export const NAMESPACE = "traffic";
export const LOG_FOLDER = "/var/log/traffic";

/** What every node holds: a BusyBox image, and the path of a Node.js under /opt. */
export interface Supply {
  readonly image: string;
  readonly node: string;
}

/** Bootkeel's own, as one of its machines has them. */
export async function supplyOn(project: Project, machine: string): Promise<Supply> {
  const find = async (script: string): Promise<string> => (await project.hosts.sh(machine, script)).trim();
  const image = await find(`${PROGRAMS_HOME}/bin/ctr -n k8s.io images ls -q | grep -m 1 /probe:`);
  const node = await find(`ls ${PROGRAMS_HOME}/node/*/bin/node`);
  return { image, node };
}

/** A two-replica Service, and two pods that call it and the API. */
export async function startWorkloads(project: Project, { image, node }: Supply): Promise<void> {
  const code = readFileSync(bundle("test/harness/traffic/in-pod.ts", join(project.directory, "in-pod.mjs")), "utf8");
  const labels = { "pod-security.kubernetes.io/enforce": "privileged" };
  const rules = [{ apiGroups: [""], resources: ["configmaps"], verbs: ["get"] }];
  await project.kubectlApply(
    { apiVersion: "v1", kind: "Namespace", metadata: { name: NAMESPACE, labels } },
    object("rbac.authorization.k8s.io/v1", "Role", "reader", { rules }),
    object("rbac.authorization.k8s.io/v1", "RoleBinding", "reader", {
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: "reader" },
      subjects: [{ kind: "ServiceAccount", name: "default", namespace: NAMESPACE }],
    }),
    object("v1", "Service", "web", { spec: { selector: { app: "web" }, ports: [{ port: 80, targetPort: 8080 }] } }),
    ...twoReplicas("web", [], {
      image,
      command: ["sh", "-c", "echo hello > /tmp/index.html; exec httpd -f -p 8080 -h /tmp"],
      readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1, timeoutSeconds: 5 },
      lifecycle: { preStop: { sleep: { seconds: 4 } } },
    }),
  );
  await rolledOut(project, "web");

  // The image has no C library, so the node lends its own.
  const mounts = { "/opt": "/opt", "/lib": "/usr/lib", "/lib64": "/usr/lib64", "/log": LOG_FOLDER };
  const entries = Object.entries(mounts).map(([mountPath, path], index) => ({ name: `v${index}`, mountPath, path }));
  await project.kubectlApply(
    ...twoReplicas(
      "caller",
      entries.map(({ name, path }) => ({ name, hostPath: { path, type: "DirectoryOrCreate" } })),
      {
        image,
        command: [node, "--input-type=module", "-e", code],
        volumeMounts: entries.map(({ name, mountPath }) => ({ name, mountPath, readOnly: mountPath !== "/log" })),
      },
    ),
  );
  await rolledOut(project, "caller");
}

async function rolledOut(project: Project, name: string): Promise<void> {
  await project.kubectl("-n", NAMESPACE, "rollout", "status", `deployment/${name}`, "--timeout=90s");
}

function twoReplicas(app: string, volumes: readonly JsonObject[], container: JsonObject): JsonObject[] {
  const selector = { matchLabels: { app } };
  const apart = [{ labelSelector: selector, topologyKey: "kubernetes.io/hostname" }];
  const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: apart } };
  const strategy = { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } };
  const spec = { terminationGracePeriodSeconds: 5, affinity, volumes, containers: [{ name: app, ...container }] };
  const template = { metadata: { labels: { app } }, spec };
  return [
    object("apps/v1", "Deployment", app, { spec: { replicas: 2, selector, strategy, template } }),
    object("policy/v1", "PodDisruptionBudget", app, { spec: { minAvailable: 1, selector } }),
  ];
}

function object(apiVersion: string, kind: string, name: string, fields: JsonObject): JsonObject {
  return { apiVersion, kind, metadata: { name, namespace: NAMESPACE }, ...fields };
}
