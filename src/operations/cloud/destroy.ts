import { tracked } from "../../base/events.ts";
import { isCloudType } from "../../config/platforms/index.ts";
import { guardDestroy } from "../../platforms/cloud/destroy-guard.ts";
import { INFRASTRUCTURE_STEP } from "../../platforms/cloud/infrastructure.ts";
import type { Model } from "../../platforms/cloud/model.ts";
import { CLOUD_PARTS } from "../../render/cloud/index.ts";
import { modelWith } from "./desired.ts";
import { deleteBalancers, deleteVolumes } from "./release.ts";
import { type CloudSession, refreshed } from "./session.ts";

type Wishes = { readonly deleteVolumes?: boolean };

/** Removes what Kubernetes made in the cloud, then what OpenTofu made, and gives what still has the cluster's tag. */
export async function destroyOnCloud(session: CloudSession, options: Wishes): Promise<string[]> {
  const { infrastructure, task } = session;
  if (infrastructure.pipeline) return [];
  const model = await modelOf(session);
  const step = { id: INFRASTRUCTURE_STEP, summary: "remove what OpenTofu made" };
  const left = await tracked(task, step, () => infrastructure.destroy(model, options.deleteVolumes ?? false, task));
  for (const found of left) task.emit({ type: "warning", message: `Left in the cloud, and perhaps billed: ${found}` });
  return left;
}

/**
 * Only the cluster's own components know all that they have made, so this comes while they still run. It first refuses
 * a destroy that OpenTofu could not carry out.
 */
export async function releaseCloud(session: CloudSession, options: Wishes): Promise<void> {
  const { infrastructure, connections, state, loaded, task } = session;
  if (infrastructure.pipeline) {
    task.emit({ type: "notice", message: "The infrastructure is your pipeline's: run `tofu destroy` afterwards." });
  }
  const { installed, machines } = state.record;
  if (installed && !infrastructure.pipeline && !infrastructure.model)
    await infrastructure.recallOutputs(await modelOf(session), task);
  // A destroy that has come as far as OpenTofu has dropped the outputs, and has done this part.
  const releases = installed !== undefined && infrastructure.outputs !== undefined;
  const runs = releases && (await answers(refreshed(session)));
  if (!infrastructure.pipeline) {
    const model = await modelOf(session);
    const wasMade = machines.length > 0 || infrastructure.outputs !== undefined;
    guardDestroy(await infrastructure.sight(model, task), {
      prefix: infrastructure.setting.prefix,
      directory: state.directory,
      wasMade: wasMade && !infrastructure.progress.destroyed,
      runs,
    });
  }
  if (!runs) {
    const message = "No API server answers, so balancers and volumes that Kubernetes made stay in the cloud.";
    if (releases) task.emit({ type: "warning", message });
    return;
  }
  const [{ rollout }, { settings }] = [loaded.cluster, infrastructure.setting];
  const driver = isCloudType(settings.type) && CLOUD_PARTS[settings.type](settings, String).driver;
  await tracked(task, { id: "machines", summary: "remove what Kubernetes made in the cloud" }, () =>
    connections.withApi(async (client) => {
      await deleteBalancers(client, rollout, task);
      if (driver && options.deleteVolumes) await deleteVolumes(client, driver.name, rollout, task);
    }, task.signal),
  );
}

async function modelOf(session: CloudSession): Promise<Model> {
  return session.infrastructure.model ?? modelWith(session);
}

async function answers({ connections }: CloudSession): Promise<boolean> {
  const asked = connections.controllers.map(async (controller) =>
    (await connections.apiAt(controller)).text("/readyz"),
  );
  return Promise.any(asked).then(
    () => true,
    () => false,
  );
}
