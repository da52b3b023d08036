import { isDeepStrictEqual } from "node:util";
import { isJsonObject, type Json, type JsonObject } from "../../../base/json.ts";
import { overlay } from "../../../config/expand.ts";
import { leavesOf, valueAt } from "../../../config/settings/leaves.ts";
import { policyFor } from "../../../config/settings/policy.ts";
import { objectAt, objectsAt, textAt } from "../kubeadm/documents.ts";
import type { RunningPod } from "../kubeadm/static-pods.ts";
import { type Finding, note, unresolved } from "./findings.ts";
import { looksSecret } from "./secrets.ts";

// A pod is compared with kubeadm's as `{metadata, spec, container}`, where `container` is its main one.

const TREATMENT: Readonly<Record<string, "skip" | "patch">> = {
  // Read elsewhere, or of no consequence.
  "metadata.name metadata.namespace metadata.creationTimestamp metadata.annotations.kubeadm.kubernetes.io/*": "skip",
  "metadata.annotations.kubectl.kubernetes.io/restartedAt spec.containers spec.volumes": "skip",
  "container.name container.command container.args container.volumeMounts container.env container.image*": "skip",
  // Bootkeel probes each program in its own way, and allows it longer to start.
  "container.*Probe.httpGet.* container.startupProbe.*": "skip",
  "metadata.labels.* metadata.annotations.* container.resources.* container.*Probe.*Seconds": "patch",
  "container.*Probe.*Threshold spec.hostAliases spec.dnsPolicy spec.dnsConfig.*": "patch",
  "spec.terminationGracePeriodSeconds spec.nodeSelector.* spec.tolerations spec.affinity.*": "patch",
};

/** What the API server fills in. */
const FILLED_IN: JsonObject = {
  spec: {
    dnsPolicy: "ClusterFirst",
    restartPolicy: "Always",
    schedulerName: "default-scheduler",
    terminationGracePeriodSeconds: 30,
  },
  container: {
    terminationMessagePath: "/dev/termination-log",
    terminationMessagePolicy: "File",
    livenessProbe: { periodSeconds: 10, successThreshold: 1 },
    readinessProbe: { periodSeconds: 10, successThreshold: 1, timeoutSeconds: 1, failureThreshold: 3 },
  },
};

export interface UsualPod {
  /** What kubeadm always sets. */
  readonly fields: JsonObject;
  /** What it sets in some versions only. */
  readonly sometimes?: JsonObject;
}

export function nested(keys: readonly string[], value: Json): JsonObject {
  return keys.reduceRight<Json>((inner, key) => ({ [key]: inner }), value) as JsonObject;
}

/** How a pod differs from kubeadm's, besides its flags and mounts: as a patch, and what no patch should carry. */
export function podDifferences(
  program: string,
  pod: RunningPod,
  usual: UsualPod,
): { readonly patch: JsonObject | undefined; readonly findings: readonly Finding[] } {
  const actual = {
    metadata: objectAt(pod.object, "metadata"),
    spec: objectAt(pod.object, "spec"),
    container: pod.container,
  };
  const findings: Finding[] = [];
  let carried: JsonObject = {};
  for (const { keys, name, value } of leavesOf(actual)) {
    const treatment = policyFor(TREATMENT, name);
    const known = valueAt(usual.fields, keys) ?? valueAt(usual.sometimes, keys) ?? valueAt(FILLED_IN, keys) ?? null;
    if (treatment === "skip" || isDeepStrictEqual(value, known)) continue;
    if (name === "container.ports" && isPartOf(value, known)) continue;
    if (treatment === "patch") carried = overlay(carried, nested(keys, value));
    else findings.push(unresolved(`${program}'s pod sets ${name}. To keep that, add it to the component's patches.`));
  }
  const lacking = leavesOf(usual.fields).filter(({ keys }) => valueAt(actual, keys) === undefined);
  if (lacking.length > 0) {
    const names = lacking.map(({ name }) => name).join(", ");
    findings.push(unresolved(`${program}'s pod lacks ${names}, which kubeadm sets and Bootkeel may set again.`));
  }
  for (const { name } of objectsAt(pod.object, "spec.containers").filter((each) => each !== pod.container)) {
    findings.push(
      unresolved(`${program}'s pod has the sidecar ${name}. To keep it, add it to the component's patches.`),
    );
  }
  const [, registry] = /^(.*?)(\/coredns)?\/[^/]*$/.exec(textAt(pod.container, "image") ?? "") ?? [];
  if (registry && registry !== "registry.k8s.io") {
    findings.push(note(`Images that came from ${registry} now come from kubernetes.source, by way of this computer.`));
  }
  const env = objectsAt(pod.container, "env").filter((variable) => {
    if (objectsAt(usual.fields, "container.env").some(({ name }) => name === variable.name)) return false;
    if (!looksSecret(String(variable.name), String(variable.value ?? ""))) return true;
    findings.push(
      unresolved(`${program}'s ${variable.name} seems to hold a secret, so it was not copied into this file.`),
    );
    return false;
  });
  return { patch: asPatch(program, env.length > 0 ? overlay(carried, { container: { env } }) : carried), findings };
}

function asPatch(program: string, { container, ...pod }: JsonObject): JsonObject | undefined {
  const patch = isJsonObject(container)
    ? overlay(pod, { spec: { containers: [{ name: program, ...container }] } })
    : pod;
  return Object.keys(patch).length > 0 ? patch : undefined;
}

function isPartOf(part: Json, whole: Json): boolean {
  return [part].flat().every((item) => [whole].flat().some((each) => isDeepStrictEqual(item, each)));
}
