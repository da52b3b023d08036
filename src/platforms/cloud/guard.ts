import { BootkeelError } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import type { Change, Infrastructure } from "./infrastructure.ts";
import { machineResource } from "./model.ts";
import { labelOf } from "./stack.ts";
import type { ResourceChange } from "./tofu.ts";

function changesTo(name: string, { changes }: Pick<Change, "changes">): ResourceChange[] {
  return changes.filter(({ address }) => address.endsWith(`.${labelOf(machineResource(name))}`));
}

/** Those of these machines, which ought to exist, that the plan would make. */
export function lostIn(change: Pick<Change, "changes">, names: readonly string[]): string[] {
  return names.filter((name) => changesTo(name, change).some(({ action }) => action === "create"));
}

/** These machines hold the cluster, so only a drain and etcd's own membership may take one away. */
function refuseLosses(change: Pick<Change, "changes">, names: readonly string[]): void {
  const doomed = names.flatMap((name) =>
    changesTo(name, change).filter(({ action }) => action === "replace" || action === "delete"),
  );
  if (doomed.length === 0) return;
  throw new BootkeelError(
    "cloud.would-replace",
    "OpenTofu would delete machines that hold the cluster, with their disks",
    {
      evidence: doomed.map(({ address, action }) => `${action} ${address}`),
      fix: "Nothing was changed. Undo what causes it, in the file or in the cloud, or use `bootkeel machine replace` on each in turn.",
      badInput: true,
    },
  );
}

/**
 * Makes a plan safe to run. A machine that has vanished is left out, since it comes back only by way of
 * `machine replace`, which takes its old self out of the cluster first.
 */
export async function guarded(
  infrastructure: Infrastructure,
  change: Change,
  holders: readonly string[],
  task: Task,
): Promise<Change & { readonly lost: readonly string[] }> {
  const lost = lostIn(change, holders);
  if (lost.length > 0 && lost.length === holders.length) {
    throw new BootkeelError("cloud.all-lost", "OpenTofu finds none of the cluster's machines", {
      fix:
        "Nothing was changed. Check your credentials' account and tofu.backend: a state must be moved with `tofu state push`. " +
        "If the machines are gone, run `bootkeel destroy`, and then `bootkeel backup restore`.",
    });
  }
  const instances = change.model.instances.filter(({ name }) => !lost.includes(name));
  const safe = lost.length > 0 ? await infrastructure.plan({ ...change.model, instances }, task) : change;
  refuseLosses(
    safe,
    holders.filter((name) => !lost.includes(name)),
  );
  return { ...safe, lost };
}
