import { BootkeelError } from "../../base/errors.ts";
import { tracked } from "../../base/events.ts";
import { lostIn } from "../../platforms/cloud/guard.ts";
import { INFRASTRUCTURE_STEP } from "../../platforms/cloud/infrastructure.ts";
import { deleteBalancers, deleteVolumes } from "./release.ts";
import type { CloudSession } from "./session.ts";
import { modelWith } from "./wanted.ts";

/** Removes what Kubernetes made in the cloud, then what OpenTofu made, and gives what still has the cluster's tag. */
export async function destroyOnCloud(
  session: CloudSession,
  options: { readonly deleteVolumes?: boolean },
): Promise<string[]> {
  const { infrastructure, task } = session;
  const wantsVolumes = options.deleteVolumes ?? false;
  if (infrastructure.pipeline) return [];
  const model = infrastructure.model ?? (await modelWith(session, { instances: [], groups: [] }));
  const summary = "remove what OpenTofu made";
  const left = await tracked(task, { id: INFRASTRUCTURE_STEP, summary }, () =>
    infrastructure.destroy(model, wantsVolumes, task),
  );
  for (const found of left) task.emit({ type: "warning", message: `Left in the cloud, and perhaps billed: ${found}` });
  return left;
}

/** Only the cluster's own components know all that they have made, so this comes while they still run. */
export async function releaseCloud(
  session: CloudSession,
  options: { readonly deleteVolumes?: boolean },
): Promise<void> {
  const { infrastructure, access, state, loaded, task } = session;
  if (infrastructure.pipeline) {
    task.emit({ type: "notice", message: "The infrastructure is your pipeline's: run `tofu destroy` afterwards." });
  }
  if (!state.record.installed || !infrastructure.outputs) return;
  const asked = access.controllers.map(async (controller) => (await access.apiAt(controller)).text("/readyz"));
  if (!(await Promise.any(asked).catch(() => false))) {
    task.emit({
      type: "warning",
      message: "No API server answers, so balancers and volumes that Kubernetes made stay in the cloud.",
    });
    return;
  }
  await refuseBlindness(session);
  const { rollout } = loaded.cluster;
  await tracked(task, { id: "machines", summary: "remove what Kubernetes made in the cloud" }, () =>
    access.withApi(async (client) => {
      await deleteBalancers(client, rollout, task);
      if (options.deleteVolumes) await deleteVolumes(client, rollout, task);
    }, task.signal),
  );
}

/** In another account, or with another state, OpenTofu would find nothing to destroy, and the cluster would run on unowned. */
async function refuseBlindness({ infrastructure, state, task }: CloudSession): Promise<void> {
  // A plan can fail where destroying does not, as when an image has been deleted.
  const change = infrastructure.model && (await infrastructure.plan(infrastructure.model, task).catch(() => undefined));
  const names = state.record.machines.map(({ name }) => name);
  if (!change || lostIn(change, names).length < names.length) return;
  throw new BootkeelError("cloud.all-lost", "the cluster runs, but OpenTofu finds none of its machines", {
    fix: "Nothing was changed. Check your credentials' account, and tofu.backend.",
  });
}
