import { type NodeShape, nodePatch } from "../../kube/node-shape.ts";
import type { Node, Taint } from "../../kube/types.ts";
import { INVENTORY } from "../../render/inventory.ts";
import { objectKey, referenceTo } from "../desired.ts";
import type { Difference } from "../step.ts";
import type { After } from "./graph.ts";
import type { Planning } from "./planning.ts";

type ObjectPlanning = Omit<Planning, "membership" | "prepared">;

export const INVENTORY_KEY = objectKey({ apiVersion: "v1", kind: "ConfigMap", metadata: INVENTORY });

/** Applies the objects that differ, or all of them while the API cannot be asked. With `only`, just its inventory entry. */
export function applyObjects(
  { graph, desired, observed: { api }, scope: { only } }: ObjectPlanning,
  after: After,
): After {
  const objects = desired.objects.filter((object) => {
    const key = objectKey(object);
    return (only === undefined || key === INVENTORY_KEY) && (!api || key in api.differing);
  });
  if (objects.length === 0) return after;
  const differences = objects.map((object): Difference => {
    const subject = objectKey(object);
    const found = api?.differing[subject];
    return {
      subject,
      change: (found?.missing ?? desired.installed === undefined) ? "add" : "change",
      ...(found?.drift && { drift: true }),
      ...(object.kind === "Secret" ? { secret: true } : found?.lines.length && { lines: found.lines }),
    };
  });
  return graph.add("objects", {
    summary: `apply ${objects.length > 2 ? `${objects.length} objects` : objects.map(objectKey).join(", ")}`,
    after,
    differences,
    action: {
      kind: "applyObjects",
      objects: objects.map(referenceTo),
      keep: desired.leaving.map((machine) => machine.name),
      ...(only && { inventoryFor: only }),
    },
  });
}

export function pruneObjects({ graph, desired, observed: { api } }: Planning, after: After): After {
  const former = desired.updatesFrom?.objects.map(objectKey);
  const objects = api?.orphaned.filter((object) => former?.includes(objectKey(object)) ?? true) ?? [];
  if (objects.length === 0) return after;
  return graph.add("prune", {
    summary: `delete ${objects.map(objectKey).join(", ")}`,
    after,
    differences: objects.map((object) => ({ subject: objectKey(object), change: "remove" })),
    action: { kind: "deleteObjects", objects: objects.map(referenceTo) },
  });
}

/** Nodes are made before their kubelets arrive, so that none is ever without its pod range or its taints. */
export function shapeNodes({ graph, desired, observed: { api }, machines }: ObjectPlanning, after: After): After {
  const names = new Set(machines.map(({ name }) => name));
  const nodes = new Map(api?.nodes.map((node) => [node.metadata.name, node]));
  const entries = desired.inventory?.machines.filter((entry) => {
    const node = nodes.get(entry.name);
    return names.has(entry.name) && (!node || nodePatch(node, entry) !== undefined);
  });
  if (!entries?.length) return after;
  return graph.add("nodes", {
    summary: `set the labels, taints and pod ranges of ${entries.length === 1 ? entries[0]?.name : `${entries.length} Nodes`}`,
    after,
    differences: entries.map((entry) => nodeDifference(entry, nodes.get(entry.name))),
    action: { kind: "shapeNodes", names: entries.map(({ name }) => name) },
  });
}

function nodeDifference(shape: NodeShape, node: Node | undefined): Difference {
  const subject = `Node ${shape.name}`;
  if (!node) return { subject, change: "add" };
  const { metadata, spec } = (nodePatch(node, shape) ?? {}) as Partial<Node>;
  const [before, after] = [
    marksOf(node.metadata.labels, node.spec?.taints),
    marksOf({ ...node.metadata.labels, ...metadata?.labels }, spec?.taints ?? node.spec?.taints),
  ];
  const lines = [
    ...before.filter((mark) => !after.includes(mark)).map((mark) => `-${mark}`),
    ...after.filter((mark) => !before.includes(mark)).map((mark) => `+${mark}`),
  ];
  return { subject, change: "change", lines };
}

/** A patch removes a label with `null`. */
function marksOf(labels: Readonly<Record<string, string | null>> = {}, taints: readonly Taint[] = []): string[] {
  return [
    ...Object.entries(labels).flatMap(([key, value]) => (value === null ? [] : `label ${key}=${value}`)),
    ...taints.map(({ key, value, effect }) => `taint ${key}${value ? `=${value}` : ""}:${effect}`),
  ];
}
