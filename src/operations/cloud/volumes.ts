import { durationMs } from "../../base/duration.ts";
import { BootkeelError } from "../../base/errors.ts";
import type { Plan } from "../../engine/step.ts";
import type { Node } from "../../kube/types.ts";
import { awaitBoot } from "../../platforms/await-login.ts";
import type { Group } from "../../platforms/cloud/model.ts";
import type { Session } from "../session/types.ts";
import { volumesOn, withVolumeLoss } from "../volumes/guard.ts";
import { type GroupChanges, staying } from "./desired.ts";
import { covering, type Dependent, dependentsOf, diskLabel, isOfGroup, readLayout, stranded } from "./zones.ts";

export async function nodesOf({ connections, task }: Session, groups: readonly Group[]): Promise<Node[]> {
  if (groups.length === 0) return [];
  const nodes = await connections.withApi((client) => client.list<Node>("/api/v1/nodes"), task.signal);
  return nodes.filter((node) => groups.some((group) => isOfGroup(node, group)));
}

export async function nodeNamesOf(session: Session, groups: readonly Group[]): Promise<string[]> {
  return (await nodesOf(session, groups)).map(({ metadata }) => metadata.name);
}

/** Names the claims that the pools' changes would lose, or leave in a zone with no Node. */
export async function withClaims(
  session: Session,
  plan: Plan,
  changes: GroupChanges & { readonly shrunk: readonly Group[] },
  renewed: readonly string[],
): Promise<Plan> {
  const { going, shrunk, coming } = changes;
  try {
    // All Nodes of a group that shrinks are at risk, since the cloud chooses.
    const volumes = await volumesOn(session, [...(await nodeNamesOf(session, [...going, ...shrunk])), ...renewed]);
    const dependents = await dependentsOn(session, going);
    const kept = takenOver(dependents, changes);
    for (const group of coming) covering(await atPresentSize(session, group, going), kept);
    const thinned = shrunk.filter(({ pool, zones }) => pool.count < zones.length);
    const warnings = [
      ...dependents.filter(({ claim }) => !kept.some((each) => each.claim === claim)),
      ...(await dependentsOn(session, thinned)),
    ].map((disk) => `The claim ${diskLabel(disk)}, where ${disk.pool} may be left with no Node.`);
    return withVolumeLoss({ ...plan, warnings: [...plan.warnings, ...warnings] }, volumes);
  } catch (error) {
    // The plan brings the API back first, and the guards look again before any instance ends.
    const isDown = error instanceof BootkeelError && /^(api\.unreachable|volumes\.unknown)$/.test(error.code);
    if (!isDown || shrunk.length > 0) throw error;
    return { ...plan, warnings: [...plan.warnings, "The API is down, so the workers' volumes are checked later."] };
  }
}

/** The new groups, kept to the zones of their pools' disks where they are too small to fill all. */
export async function placedNearDisks(session: Session, changes: GroupChanges): Promise<Group[]> {
  const dependents = takenOver(await dependentsOn(session, changes.going), changes);
  const sized = await Promise.all(changes.coming.map((group) => atPresentSize(session, group, changes.going)));
  return sized.map((group) => covering(group, dependents));
}

/** Returns once every disk of the groups that go has a Node to move to. */
export async function awaitZones(session: Session, changes: GroupChanges): Promise<void> {
  const { connections, loaded, task } = session;
  const dependents = takenOver(await dependentsOn(session, changes.going), changes);
  if (dependents.length === 0) return;
  const reason = async (): Promise<string | undefined> => {
    const left = stranded(await connections.withApi(readLayout, task.signal), dependents, changes.going);
    return left.length > 0 ? `${left.map(diskLabel).join(", ")}, where no new Node is ready for a disk` : undefined;
  };
  const fix =
    "No old Node was drained. Check that the disk driver runs on the new Nodes, and that the cloud has capacity in that zone.";
  const [where, timeoutMs] = [`pool ${dependents[0]?.pool}`, durationMs(loaded.cluster.rollout.patience)];
  await awaitBoot({ where, timeoutMs, reason, fix }, task);
}

/** The successor of a group that scales by itself starts as large as that now is. */
async function atPresentSize(session: Session, group: Group, going: readonly Group[]): Promise<Group> {
  const { name, count, max } = group.pool;
  if (max === undefined) return group;
  const forerunners = going.filter(({ pool }) => pool.name === name);
  const { length } = await nodesOf(session, forerunners);
  return { ...group, pool: { ...group.pool, count: Math.min(Math.max(count, length), max) } };
}

/** The disks of a pool that has left the file fall to a new group, if there is one. */
function takenOver(dependents: readonly Dependent[], changes: GroupChanges): Dependent[] {
  return dependents.flatMap((each) => {
    const heir = staying(changes).find(({ pool }) => pool.name === each.pool) ?? changes.coming[0];
    return heir ? [{ ...each, pool: heir.pool.name }] : [];
  });
}

async function dependentsOn(session: Session, groups: readonly Group[]): Promise<Dependent[]> {
  if (groups.length === 0) return [];
  const { connections, task, allowVolumeLoss = [] } = session;
  const layout = await connections.withApi(readLayout, task.signal);
  return dependentsOf(layout, groups).filter(({ claim }) => !allowVolumeLoss.includes(claim));
}
