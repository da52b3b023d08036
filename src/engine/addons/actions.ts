import { BootkeelError } from "../../base/errors.ts";
import { type ClusterRun, type StepContext, withApi } from "../actions/context.ts";
import { objectKey } from "../desired.ts";
import type { AddonAction } from "../step.ts";
import { applyAddon, awaitAddon } from "./apply.ts";
import { reasonToKeep } from "./keep.ts";
import { readRecord, recordPath, referencesOf, writeRecord } from "./record.ts";
import { Resources } from "./resources.ts";
import { deleteAll } from "./settle.ts";
import { inWaves } from "./waves.ts";

type Prune = Extract<AddonAction, { kind: "pruneAddons" }>;

export function performAddonAction(context: StepContext<ClusterRun>, action: AddonAction): Promise<void> {
  if (action.kind === "pruneAddons") return pruneAddons(context, action);
  const addon = context.desired.addons?.addons.find(({ name }) => name === action.addon);
  if (!addon)
    throw new BootkeelError("plan.stale", `the cluster file has no addon ${action.addon}`, { fix: "Plan again." });
  return action.kind === "applyAddon" ? applyAddon(context, addon, action.objects) : awaitAddon(context, addon);
}

async function pruneAddons(context: StepContext<ClusterRun>, { addons, objects }: Prune): Promise<void> {
  for (const wave of inWaves(objects, (object) => object).reverse()) {
    await deleteAll(context, await stillUnused(context, wave));
  }
  await withApi(context, async (client) => {
    for (const name of addons) {
      const addon = context.desired.addons?.addons.find((each) => each.name === name);
      const record = await readRecord(client, name);
      if (addon && record) await writeRecord(client, { ...record, objects: referencesOf(addon) });
      else await client.delete(recordPath(name));
    }
  });
}

/** A namespace or a CRD may have gained objects since the plan was made. */
async function stillUnused(context: StepContext<ClusterRun>, objects: Prune["objects"]): Promise<Prune["objects"]> {
  const unused: Prune["objects"][number][] = [];
  for (const object of objects) {
    const holdsOthers = !object.forced && ["Namespace", "CustomResourceDefinition"].includes(object.kind);
    const reason =
      holdsOthers &&
      (await withApi(context, async (client) => {
        const resources = new Resources(client);
        const live = await resources.get(object);
        return live && !live.metadata.deletionTimestamp && reasonToKeep(resources, live, new Set());
      }));
    if (reason) context.task.emit({ type: "warning", message: `${objectKey(object)} stays after all: ${reason}.` });
    else unused.push(object);
  }
  return unused;
}
