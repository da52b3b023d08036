import { allOf } from "../../base/promises.ts";
import { judgeStored, storedError } from "../../base/stored.ts";
import type { KubeClient } from "../../kube/client.ts";
import { unlessRefused } from "../../kube/error.ts";
import { newNode, nodePatch } from "../../kube/node-shape.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { objectPath } from "../../kube/paths.ts";
import type { ConfigMap, Node } from "../../kube/types.ts";
import { INVENTORY, type Inventory, type InventoryEntry } from "../../render/inventory.ts";
import { inWaves } from "../addons/waves.ts";
import { objectKey } from "../desired.ts";
import { INVENTORY_FORMAT } from "../inventory-format.ts";
import { deleteEmptyProxyChains } from "../machine/proxy-chains.ts";
import { withRevision } from "../observe/objects.ts";
import { factsOf } from "../observed.ts";
import { INVENTORY_KEY } from "../planner/objects.ts";
import type { ObjectReference } from "../step.ts";
import { type ClusterRun, type StepContext, withApi } from "./context.ts";
import type { ActionOf } from "./traits.ts";

type ApplyObjects = ActionOf<"applyObjects">;

/** If so, `deleteEmptyProxyChains` must come first. */
export function replacesProxy(objects: readonly ObjectReference[]): boolean {
  return objects.some(({ kind, metadata }) => kind === "DaemonSet" && metadata.name === "kube-proxy");
}

export async function sweepAndApply(context: StepContext<ClusterRun>, action: ApplyObjects): Promise<void> {
  const { desired, observed, connections, task } = context;
  const running = desired.machines.filter(({ name }) => factsOf(observed, name)?.running.kubelet);
  if (replacesProxy(action.objects)) await deleteEmptyProxyChains(connections, running, task);
  await applyObjects(context, action);
}

export async function applyObjects(context: StepContext<ClusterRun>, action: ApplyObjects): Promise<void> {
  const keys = new Set(action.objects.map(objectKey));
  const objects = context.desired.objects.filter((object) => keys.has(objectKey(object)));
  await withApi(context, async (client) => {
    const apply = async (object: KubeObject): Promise<void> => {
      const isInventory = objectKey(object) === INVENTORY_KEY;
      await client.apply(withRevision(isInventory ? await mergedInventory(context, client, object, action) : object));
    };
    // A retry must not overtake this attempt: two requests to make one Service compete for its address.
    for (const wave of inWaves(objects, (object) => object)) await allOf(wave.map(apply));
  });
}

/**
 * Machines in `keep` are on their way out, and their pods need routes until they are drained. With `inventoryFor`,
 * only that machine's entry changes, so that nothing else that is pending takes effect.
 */
async function mergedInventory(
  { desired: { inventory } }: StepContext<ClusterRun>,
  client: KubeClient,
  object: KubeObject,
  { keep, inventoryFor }: ApplyObjects,
): Promise<KubeObject> {
  if (!inventory || (keep.length === 0 && inventoryFor === undefined)) return object;
  const text = (await client.get<ConfigMap>(objectPath(object)))?.data?.[INVENTORY.key];
  const live = judgeStored<Inventory>(text ?? "", INVENTORY_FORMAT);
  if (live === "newer") throw storedError(live, INVENTORY_FORMAT);
  // Missing or damaged, it has nothing to keep, and writing it is the cure.
  if (live === "damaged") return object;
  const isNew = ({ name }: InventoryEntry): boolean => (inventoryFor ?? name) === name && !keep.includes(name);
  const kept = live.machines.filter((entry) => !isNew(entry));
  // In the rendered order, or the next plan would find a difference.
  const machines = [...inventory.machines.filter(isNew), ...kept].sort((a, b) => (a.name < b.name ? -1 : 1));
  const { encapsulation } = inventoryFor === undefined ? inventory : live;
  return { ...object, data: { [INVENTORY.key]: JSON.stringify({ ...inventory, machines, encapsulation }) } };
}

export async function deleteObjects(context: StepContext, objects: readonly ObjectReference[]): Promise<void> {
  await withApi(context, (client) => Promise.all(objects.map((object) => client.delete(objectPath(object)))));
}

export async function shapeNodes(context: StepContext<ClusterRun>, names: readonly string[]): Promise<void> {
  const entries = context.desired.inventory?.machines.filter((entry) => names.includes(entry.name)) ?? [];
  await withApi(context, (client) => Promise.all(entries.map((entry) => shapeNode(client, entry))));
}

async function shapeNode(client: KubeClient, entry: InventoryEntry): Promise<void> {
  const fresh = newNode(entry);
  const shape = async (): Promise<void> => {
    const node = await client.get<Node>(objectPath(fresh));
    const patch = node && nodePatch(node, entry);
    if (!node) await client.request("POST", "/api/v1/nodes", { body: fresh });
    else if (patch) await client.mergePatch(objectPath(fresh), patch);
  };
  // Its kubelet may get there in between.
  while (!(await unlessRefused([409], shape())));
}
