import { allOf } from "../base/promises.ts";
import type { KubeClient } from "../kube/client.ts";
import { unlessRefused } from "../kube/error.ts";
import { nodePatch } from "../kube/node-shape.ts";
import type { Node } from "../kube/types.ts";
import type { InventoryEntry } from "../render/inventory.ts";
import { type InventoryListener, withInventory } from "./inventory.ts";
import { type RoleContext, watched } from "./reconciler.ts";

const NODES = "/api/v1/nodes";

/** Keeps each Node's labels, taints and pod ranges as the inventory says. */
export function startNodes(context: RoleContext, client: KubeClient): InventoryListener {
  async function shape(node: Node, entry: InventoryEntry | undefined): Promise<void> {
    const patch = entry && nodePatch(node, entry);
    if (!patch) return;
    // If someone else was first, the watch will bring their change.
    const done = await unlessRefused([404, 409], client.mergePatch(`${NODES}/${node.metadata.name}`, patch));
    if (done) context.log.info(`updated ${node.metadata.name}`);
  }

  const reconcile = withInventory(context, ({ machines }) => {
    const entries = new Map(machines.map((entry) => [entry.name, entry]));
    return allOf((nodes() ?? []).map((node) => shape(node, entries.get(node.metadata.name))));
  });
  const nodes = watched<Node>(context, client, { path: NODES }, reconcile);
  return reconcile;
}
