import { isBuiltIn } from "../../render/addons/normalize.ts";
import { runsPods } from "../../render/addons/pod-images.ts";
import type { ObjectReference } from "../step.ts";

/**
 * In the order of applying; deleting goes backwards. Pods find their accounts and configuration, a webhook is registered only
 * once its server exists, and custom objects meet their controller both when they come and when they go.
 */
const WAVES = ["foundations", "configuration", "workloads", "extensions", "custom"] as const;

export function waveOf(object: ObjectReference): (typeof WAVES)[number] {
  if (!isBuiltIn(object)) return "custom";
  if (["Namespace", "CustomResourceDefinition", "PriorityClass"].includes(object.kind)) return "foundations";
  if (object.kind === "APIService" || object.kind.endsWith("WebhookConfiguration")) return "extensions";
  return runsPods(object) ? "workloads" : "configuration";
}

export function inWaves<T>(items: readonly T[], objectOf: (item: T) => ObjectReference): T[][] {
  return WAVES.map((wave) => items.filter((item) => waveOf(objectOf(item)) === wave));
}
