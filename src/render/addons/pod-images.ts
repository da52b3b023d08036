import { isJsonObject, type Json, type JsonObject } from "../../base/json.ts";
import type { KubeObject } from "../../kube/objects.ts";

const TEMPLATE = ["spec", "template", "spec"];
const POD_SPEC_AT = new Map([
  ["Pod", ["spec"]],
  ["CronJob", ["spec", "jobTemplate", ...TEMPLATE]],
  ...["Deployment", "DaemonSet", "StatefulSet", "ReplicaSet", "ReplicationController", "Job"].map(
    (kind) => [kind, TEMPLATE] as [string, string[]],
  ),
]);

export function runsPods({ apiVersion, kind }: Pick<KubeObject, "apiVersion" | "kind">): boolean {
  return POD_SPEC_AT.has(kind) && !apiVersion.includes(".");
}

export function imagesIn(object: KubeObject): string[] {
  const images: string[] = [];
  withContainers(object, (image) => {
    images.push(image);
    return {};
  });
  return images;
}

/** The object with what `change` gives merged into each of its containers. */
export function withContainers(object: KubeObject, change: (image: string) => JsonObject): KubeObject {
  const changed = (container: Json): Json =>
    isJsonObject(container) && typeof container.image === "string"
      ? { ...container, ...change(container.image) }
      : container;
  return withPodSpec(object, (pod) => {
    const lists = ["initContainers", "containers"].flatMap((name) => {
      const containers = pod[name];
      return Array.isArray(containers) ? [[name, containers.map(changed)]] : [];
    });
    return { ...pod, ...Object.fromEntries(lists) };
  });
}

export function withPodSpec(object: KubeObject, change: (pod: JsonObject) => JsonObject): KubeObject {
  const descend = (value: Json | undefined, [key, ...rest]: readonly string[]): Json | undefined => {
    if (!isJsonObject(value)) return value;
    return key === undefined ? change(value) : { ...value, [key]: descend(value[key], rest) };
  };
  return runsPods(object) ? (descend(object, POD_SPEC_AT.get(object.kind) ?? []) as KubeObject) : object;
}
