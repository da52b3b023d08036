import type { Cluster } from "../../config/cluster.ts";
import type { Desired } from "../../engine/desired.ts";
import type { ObservedApi } from "../../engine/observed.ts";
import { volumeLabel } from "../../kube/volumes/local-volumes.ts";
import { hasWorkers } from "../../render/context.ts";
import { roleLabel } from "../../render/node.ts";
import { recordedPools } from "../join/pools.ts";
import type { Session } from "../session/types.ts";
import { volumesOn } from "./guard.ts";

/** The whole file's machines, so that a command about one machine comes to the same answer as any other. */
type Situation = Pick<Session, "loaded" | "machines" | "state">;

/**
 * Whether controllers take workloads. Unless the file says, those that have done so go on: their disks hold volumes,
 * and names lead to their ingress.
 */
export function controllersSchedulable({ loaded: { cluster }, machines, state: { record } }: Situation): boolean {
  const hadNoWorkers =
    record.machines.length > 0 &&
    !record.machines.some(({ role }) => role === "worker") &&
    recordedPools(record).length === 0;
  const before = record.controllersSchedulable ?? hadNoWorkers;
  return cluster.controlPlane.schedulable ?? (before || !hasWorkers(cluster, machines));
}

/** The cluster as render takes it, which knows nothing of earlier runs. */
export function withScheduling(situation: Situation): Cluster {
  const { cluster } = situation.loaded;
  if (!hasWorkers(cluster, situation.machines) || !controllersSchedulable(situation)) return cluster;
  return { ...cluster, controlPlane: { ...cluster.controlPlane, schedulable: true } };
}

export async function schedulingWarnings(
  session: Session,
  desired: Desired,
  { nodes }: ObservedApi,
): Promise<string[]> {
  const { cluster } = session.loaded;
  const chosen = cluster.controlPlane.schedulable;
  const role = roleLabel("control-plane");
  const controllers = nodes.filter(({ metadata }) => metadata.labels?.[role] !== undefined);
  if (controllersSchedulable(session)) {
    const workersCome =
      hasWorkers(cluster, session.machines) &&
      !nodes.some(({ metadata }) => metadata.labels?.[roleLabel("worker")] !== undefined);
    return chosen === undefined && workersCome && desired.installed !== undefined
      ? [
          "The control-plane nodes go on taking workloads beside the workers. `controlPlane.schedulable: false` ends that.",
        ]
      : [];
  }
  // Once the file has decided, and they are tainted, pods with volumes there are taken to tolerate that.
  const doubtful = controllers.filter(
    ({ spec }) => (chosen === undefined && cluster.addons.storage) || !spec?.taints?.some(({ key }) => key === role),
  );
  const stranded = await volumesOn(
    session,
    doubtful.map(({ metadata }) => metadata.name),
  );
  return stranded.map(
    (volume) =>
      `New pods of the claim ${volumeLabel(volume)} stay Pending unless they tolerate the control-plane nodes' taint. \`controlPlane.schedulable: true\` lifts it.`,
  );
}
