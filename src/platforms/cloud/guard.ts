import { BadInput, BootkeelError } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import type { Change, Infrastructure } from "./infrastructure.ts";
import { BASTION, byKey, type Group, groupName } from "./model.ts";
import { holdsMachines, isGroup, isMachine, removes } from "./resources.ts";
import type { PlanDetails, ResourceChange } from "./tofu.ts";

/** What an operation has named. No other machine or group may lose an instance to its plan. */
export interface Named {
  readonly machines?: readonly string[];
  readonly groups?: readonly Group[];
  /** The groups' sizes are the file's, and the user is shown the plan. */
  readonly sizes?: boolean;
}

/** A group's size on AWS, Azure and Google Cloud. */
const SIZES = ["desired_capacity", "instances", "target_size"];

const CATCH_UP =
  "If someone else has changed the cluster, take in their cluster file, run `bootkeel state rebuild`, and try again.";

function changesTo(name: string, { changes }: Pick<Change, "changes">): ResourceChange[] {
  return changes.filter(({ address }) => isMachine(address, name));
}

/** Those of these machines, which ought to exist, that the plan would make. */
export function lostIn(change: Pick<Change, "changes">, names: readonly string[]): string[] {
  return names.filter((name) => changesTo(name, change).some(({ action }) => action === "create"));
}

/** These machines hold the cluster, so only a drain and etcd's own membership may take one away. */
function refuseLosses(change: Pick<Change, "changes">, names: readonly string[]): void {
  const evidence = names.flatMap((name) => changesTo(name, change).filter(removes).map(shown));
  if (evidence.length === 0) return;
  throw new BadInput("cloud.would-replace", "OpenTofu would delete machines that hold the cluster, with their disks", {
    evidence,
    fix: `Nothing was changed. ${CATCH_UP} Otherwise undo what causes it, in the file or in the cloud, or use \`bootkeel machine replace\` on each in turn.`,
  });
}

function shown({ address, action }: ResourceChange): string {
  return `${action} ${address}`;
}

/** The machines and groups that the plan would delete or replace unasked. `leaving` was asked for by an earlier run. */
export function unnamedIn(
  { changes }: Pick<Change, "changes">,
  { machines = [], groups = [] }: Named,
  leaving: readonly string[] = [],
): string[] {
  const isAsked = ({ address, action, reason }: ResourceChange): boolean =>
    // The bastion holds nothing, and what was never finished can only be made again.
    [BASTION, ...machines].some((name) => isMachine(address, name)) ||
    groups.some((group) => isGroup(address, group)) ||
    (action === "replace" ? reason === "tainted" : leaving.includes(address));
  return changes.filter((each) => removes(each) && holdsMachines(each.address) && !isAsked(each)).map(shown);
}

/** Of that group, or of any. */
export function shrunkIn({ resource_changes = [] }: PlanDetails, group?: Group): string[] {
  return resource_changes.flatMap(({ address, change: { before, after } }) =>
    SIZES.flatMap((key) => {
      // AWS also brings a group down to a lower limit.
      const [was, size] = [Number(before?.[key]), Math.min(Number(after?.[key]), Number(after?.max_size ?? Infinity))];
      return isGroup(address, group) && size < was ? [`shrink ${address} from ${was} to ${size}`] : [];
    }),
  );
}

/** The groups that the plan makes smaller. One may have been made larger than the record says, from outside. */
export function shrinkingGroups({ model, details }: Change): Group[] {
  return model.groups.filter((group) => shrunkIn(details, group).length > 0);
}

/** It goes by the plan and not by Bootkeel's record, which knows nothing of what a colleague has made. */
function refuseUnnamed(infrastructure: Infrastructure, change: Change, named: Named): void {
  const evidence = unnamedIn(change, named, infrastructure.progress.leaving);
  if (!named.sizes) evidence.push(...shrunkIn(change.details));
  if (evidence.length === 0) return;
  throw new BadInput("cloud.would-replace", "OpenTofu would delete machines that this command is not about", {
    evidence,
    fix:
      `OpenTofu has changed nothing. ${CATCH_UP} The file must have these as they now are, and tofu.backend must be ` +
      "this cluster's alone. What nobody needs, you can delete in the cloud.",
  });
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
  named: Named = {},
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
  const safe =
    lost.length > 0 ? await infrastructure.plan({ ...change.model, instances }, task, change.remaking) : change;
  const present = holders.filter((name) => !lost.includes(name));
  refuseLosses(safe, present);
  refuseUnnamed(infrastructure, safe, { ...named, machines: [...(named.machines ?? []), ...lost] });
  return { ...safe, lost };
}

/** Takes what is named out of what was last asked for, and adds `coming`. Nothing else that is pending changes. */
export async function amendment(
  infrastructure: Infrastructure,
  { machines = [], groups = [], coming = [] }: Named & { readonly coming?: readonly Group[] },
  task: Task,
): Promise<Change> {
  const was = infrastructure.requireModel();
  const going = was.instances.filter(({ name }) => machines.includes(name));
  const model = {
    ...was,
    instances: was.instances.filter((each) => !going.includes(each)),
    groups: [...was.groups.filter((group) => !groups.map(groupName).includes(groupName(group))), ...coming],
    formerZones: { ...was.formerZones, ...byKey(going, ({ name, zone }) => [name, zone]) },
  };
  const holders = infrastructure.instanceNames.filter((name) => ![BASTION, ...machines].includes(name));
  return guarded(infrastructure, await infrastructure.plan(model, task), holders, task, { machines, groups });
}
