import { joinPoolsOf } from "../../config/boot.ts";
import type { Cluster } from "../../config/cluster.ts";
import type { ActionOf } from "../../engine/actions/traits.ts";
import type { KeyName, Rotation } from "../../pki/pki.ts";
import { desiredGroups } from "../cloud/desired.ts";
import { type CloudSession, onCloud } from "../cloud/session.ts";
import type { Session } from "../session/types.ts";
import type { Work } from "./scope.ts";

/** A pool's instance takes no new CA. These are the CAs for which each stage needs instances that joined during it. */
const NEEDS_NEW_INSTANCES: Readonly<Record<Rotation["stage"], readonly KeyName[]>> = {
  // To trust the API servers' next certificates.
  "trust-both": ["kubernetes"],
  // For certificates of their own that the last stage still accepts.
  "use-new": ["kubernetes", "kubelet-serving"],
  // Nothing waits for these, but until then they trust the old CA.
  "drop-old": ["kubernetes", "root"],
};

const WHEN = { "trust-both": "in the first stage", "use-new": "in the second stage", "drop-old": "at the end" };

function needsNewInstances(cluster: Cluster, { keys, stage }: Pick<Rotation, "keys" | "stage">): boolean {
  return joinPoolsOf(cluster).length > 0 && NEEDS_NEW_INSTANCES[stage].some((name) => keys.includes(name));
}

/** What a rotation asks of the pools, for the question before it. */
export function poolEffects(cluster: Cluster, { keys, leaves }: Work): string[] {
  if (leaves && joinPoolsOf(cluster).length > 0)
    return ["Instances that joined by themselves keep their certificates."];
  const stages = Object.keys(WHEN) as Rotation["stage"][];
  const when = stages.filter((stage) => needsNewInstances(cluster, { keys, stage })).map((stage) => WHEN[stage]);
  if (when.length === 0) return [];
  const times = new Intl.ListFormat("en-GB").format(when);
  return [`Instances that joined by themselves take no new CA. You will be asked to replace them ${times}.`];
}

/** What a stage asks of the pools, if anything. */
export function instancesFor(session: Session, rotation: Rotation): ActionOf<"requireNewInstances"> | undefined {
  const { loaded, state } = session;
  if (!needsNewInstances(loaded.cluster, rotation)) return undefined;
  const cloud = onCloud(session);
  // An `apply` may have replaced a group before the rotation was resumed, and would not do so again.
  const current = cloud ? desiredGroups(cloud, state.pki, state.record.installed?.kubernetes ?? "", false) : [];
  const generations = current.map(({ generation }) => generation);
  return { kind: "requireNewInstances", generations, advice: howToReplace(cloud) };
}

function howToReplace(cloud: CloudSession | undefined): string {
  if (!cloud) return "Start new ones, drain these and delete their Nodes";
  return cloud.infrastructure.pipeline
    ? "Run `bootkeel render`, and have your pipeline replace their groups"
    : "Run `bootkeel apply`, which replaces their groups";
}
