import { sha256 } from "../../base/digest.ts";
import { BadInput, BootkeelError, messageOf } from "../../base/errors.ts";
import type { Plan } from "../../engine/step.ts";
import { type LocalVolume, listLocalVolumes, volumeLabel } from "../../kube/volumes/local-volumes.ts";
import type { Session } from "../session/types.ts";

const CLAIM = /^[a-z0-9-]+\/[a-z0-9.-]+$/;

export function checkClaimNames(claims: readonly string[] = []): void {
  const malformed = claims.find((claim) => !CLAIM.test(claim));
  if (malformed === undefined) return;
  throw new BadInput("usage.invalid", `--allow-volume-loss takes one claim, and "${malformed}" is none`, {
    fix: "Write it as NAMESPACE/NAME, and give the option once for each claim. `bootkeel plan` lists them.",
  });
}

/** The volumes on these Nodes' disks. No answer never means none. */
export async function volumesOn({ connections, task }: Session, nodes: readonly string[]): Promise<LocalVolume[]> {
  if (nodes.length === 0) return [];
  try {
    return (await connections.withApi(listLocalVolumes, task.signal)).filter(({ node }) => nodes.includes(node));
  } catch (error) {
    task.signal.throwIfAborted();
    throw new BootkeelError("volumes.unknown", `the API cannot say which volumes are on ${nodes.join(", ")}`, {
      evidence: [messageOf(error)],
      fix: "No disk was deleted. Bring the API back first: `bootkeel status` shows which part is down.",
      cause: error,
    });
  }
}

/** Call it just before these Nodes are drained for good, and again before their disks go: claims come at any time. */
export async function guardVolumes(session: Session, nodes: readonly string[]): Promise<void> {
  refuseToLose(session, await volumesOn(session, nodes));
}

export function refuseToLose(session: Session, volumes: readonly LocalVolume[]): void {
  refuseVolumeLoss(session, { lostClaims: volumes.map(({ claim }) => claim) }, volumes.map(volumeLabel));
}

/** The plan of work that deletes these volumes. A plan that was saved or agreed to before one was bound is stale. */
export function withVolumeLoss(plan: Plan, volumes: readonly LocalVolume[]): Plan {
  if (volumes.length === 0) return plan;
  const lostClaims = [...new Set([...(plan.lostClaims ?? []), ...volumes.map(({ claim }) => claim)])];
  const warnings = volumes.map((volume) => `The claim ${volumeLabel(volume)} loses its data, which is in no backup.`);
  return {
    ...plan,
    lostClaims,
    warnings: [...plan.warnings, ...warnings],
    fingerprint: sha256(JSON.stringify([plan.fingerprint, lostClaims])),
  };
}

/** Refuses a plan before the user is asked about it. */
export function refuseVolumeLoss(
  { allowVolumeLoss = [] }: Session,
  { lostClaims }: Pick<Plan, "lostClaims">,
  evidence: readonly string[] = [],
): void {
  const refused = [...new Set(lostClaims)].filter((claim) => !allowVolumeLoss.includes(claim));
  if (refused.length === 0) return;
  const flags = refused.map((claim) => `--allow-volume-loss ${claim}`).join(" ");
  throw new BadInput("volumes.would-be-lost", `this would lose the data of ${refused.join(", ")}`, {
    evidence,
    fix: `A local volume is on one machine's disk, and in no backup. Copy out what you need, then add ${flags}.`,
  });
}
