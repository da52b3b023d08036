import { BadInput } from "../../base/errors.ts";
import { namesOf, notAmong } from "../../base/named.ts";
import { subjectKey } from "../../boot/join/token.ts";
import { CA_NAMES } from "../../config/cluster.ts";
import { declaredMachines } from "../../config/expand.ts";
import { controllersOf } from "../../config/machine.ts";
import { credentialsOf, type Pki } from "../../pki/pki.ts";
import { groupOf, instanceOf, modelOf } from "../../platforms/cloud/describe.ts";
import { type Drift, driftOf } from "../../platforms/cloud/first-boot.ts";
import { identityOf } from "../../platforms/cloud/generation.ts";
import { type Group, groupName, type Instance, type Model } from "../../platforms/cloud/model.ts";
import { placeOn } from "../../platforms/cloud/platform.ts";
import { pointerFor } from "../join/pointer.ts";
import type { CloudSession } from "./session.ts";

/** The instances that the file asks for. */
export function desiredInstances({ infrastructure, state }: CloudSession): Promise<Instance[]> {
  const { setting } = infrastructure;
  const placed = placeOn(infrastructure, declaredMachines(setting.loaded.cluster), state.record.machines);
  return Promise.all(placed.map((each) => instanceOf(setting, each)));
}

/** The groups that the file asks for. They have user data only `withTokens`, which takes the state's key. */
export function desiredGroups(
  session: CloudSession,
  pki: Pki | undefined,
  kubernetes: string,
  withTokens: boolean,
): Group[] {
  const { setting, groups: known } = session.infrastructure;
  const authorities =
    pki &&
    CA_NAMES.filter((name) => /^(root|kube)/.test(name)).map((name) => {
      // The first two stages of a rotation trust the same CAs, and differ in which of them signs.
      const { bundle, signer } = credentialsOf(pki).authority(name);
      return [bundle, signer.cert];
    });
  return setting.loaded.cluster.pools
    .filter(({ join, count }) => join && count > 0)
    .map((pool) => {
      const subject = { kind: "pool", name: pool.name } as const;
      const basis = [kubernetes, authorities, pki?.tokens?.serials[subjectKey(subject)]];
      const identity = identityOf(setting, pool, basis, known);
      const pointer = pki && withTokens ? pointerFor(session, pki, subject, identity) : undefined;
      return groupOf(setting, pool, identity, pointer);
    });
}

export async function modelWith(
  { infrastructure, machines }: CloudSession,
  parts: Pick<Model, "instances" | "groups"> = { instances: [], groups: [] },
): Promise<Model> {
  const [controller] = controllersOf(machines);
  if (!controller) throw new TypeError("the cluster has no control-plane node");
  const made = infrastructure.model;
  const model = await modelOf(infrastructure.setting, controller, parts, made);
  const bastion = made?.instances.find(({ tier }) => tier === "bastion");
  const settled = (desired: Instance): Instance => {
    if (desired.tier !== "bastion" || !bastion) return desired;
    const { outdated, lacksKeys } = driftOf(bastion, desired);
    return lacksKeys || outdated.length > 0 ? desired : bastion;
  };
  return { ...model, instances: model.instances.map(settled) };
}

/**
 * The bastion, and machines that never joined, hold nothing, and are made again when they differ. OpenTofu would not
 * see it, since it ignores images and user data.
 */
export function toRemake(
  { model: made, progress }: Pick<CloudSession["infrastructure"], "model" | "progress">,
  { instances }: Model,
  holders: readonly string[],
): string[] {
  const isDue = ({ name, shape }: Instance): boolean | undefined =>
    progress.remaking?.includes(name) ||
    made?.instances.some((is) => is.name === name && JSON.stringify(is.shape) !== JSON.stringify(shape));
  return namesOf(instances.filter(isDue)).filter((name) => !holders.includes(name));
}

export interface GroupChanges {
  /** Those that exist, at their new sizes. */
  readonly kept: readonly Group[];
  readonly coming: readonly Group[];
  readonly going: readonly Group[];
}

export function groupChanges(made: readonly Group[], desired: readonly Group[]): GroupChanges {
  const like = (group: Group, others: readonly Group[]): Group | undefined =>
    others.find((other) => groupName(other) === groupName(group));
  return {
    kept: made.map((group) => {
      const { pool, targetGroups, intake, keys } = like(group, desired) ?? group;
      return { ...group, pool, targetGroups, intake, keys };
    }),
    coming: desired.filter((group) => !like(group, made)),
    going: made.filter((group) => !like(group, desired)),
  };
}

/** The groups that there are once the changes are done. */
export function staying({ kept, coming, going }: GroupChanges): Group[] {
  return [...coming, ...kept.filter((group) => !going.map(groupName).includes(groupName(group)))];
}

export interface InstanceChanges {
  /** Those that hold the cluster stay as they were made, even while they leave. */
  readonly instances: readonly Instance[];
  /** Of each of those that the file still has, by name. */
  readonly drifts: ReadonlyMap<string, Drift>;
}

export function instanceChanges(
  made: readonly Instance[],
  desired: readonly Instance[],
  holders: readonly string[],
): InstanceChanges {
  const frozen = made.filter(({ name }) => holders.includes(name));
  const drifts = new Map<string, Drift>();
  const staying = desired.map((instance) => {
    const is = frozen.find(({ name }) => name === instance.name);
    if (is) drifts.set(is.name, driftOf(is, instance));
    return is ? { ...is, targetGroups: instance.targetGroups } : instance;
  });
  return { instances: [...staying, ...notAmong(frozen, desired)], drifts };
}

/** For an apply that leaves pending changes alone: it adds the instances that are lacking, and changes only that of `only`. */
export function narrowed(made: Model, whole: Model, only: string | undefined): Model {
  const own = whole.instances.find(({ name }) => name === only);
  const present = made.instances.map((instance) => (instance.name === own?.name ? own : instance));
  const instances = [...present, ...notAmong(whole.instances, present)];
  return { ...made, instances, tiers: [...new Set([...made.tiers, ...instances.map(({ tier }) => tier)])] };
}

/** Everything else stands on these. */
export function refuseMove({ loaded }: CloudSession, was: Model, now: Model): void {
  const fixed = ({
    settings: { region, project, subscription, network, private: closed },
  }: Model): Record<string, unknown> => ({
    region,
    project,
    subscription,
    private: closed,
    "network.id": network.id,
    "network.cidr": network.id ? undefined : network.cidr,
    "network.ipv6": network.ipv6,
  });
  const [before, after] = [fixed(was), fixed(now)];
  const zonesStay = was.settings.zones.every((zone, index) => now.settings.zones[index] === zone);
  const key = Object.keys(before).find((each) => before[each] !== after[each]) ?? (zonesStay ? undefined : "zones");
  if (key === undefined) return;
  const change =
    key === "zones"
      ? "can only grow at its end"
      : `cannot change from ${before[key] ?? "nothing"} to ${after[key] ?? "nothing"}`;
  throw new BadInput("change.fixed", `platform.${now.cloud}.${key} ${change} in a cluster that exists`, {
    where: loaded.locate(["platform", now.cloud, ...key.split(".")]),
    fix: "Put it back, or make a new cluster with the new value and move the workloads.",
  });
}
