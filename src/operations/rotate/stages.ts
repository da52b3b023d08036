import { BootkeelError } from "../../base/errors.ts";
import type { ClusterLock } from "../../engine/lock/lock.ts";
import { planStage, REWRITE_SECRETS } from "../../engine/rotate/planner.ts";
import { noteInRotation } from "../../engine/rotate/stage.ts";
import type { Plan, Step } from "../../engine/step.ts";
import { withoutBackupKeys } from "../../pki/encryption.ts";
import type { Pki, Rotation } from "../../pki/pki.ts";
import { advanceRotation } from "../../pki/rotation.ts";
import { converge, runPlan } from "../session/converge.ts";
import { makePlanWithoutKey, type Planned } from "../session/make-plan.ts";
import { pkiOf } from "../session/open.ts";
import type { Session } from "../session/types.ts";
import { instancesFor } from "./instances.ts";

export interface StageOptions {
  /** Stops after one stage, which leaves time to hand out kubeconfigs. */
  readonly oneStage?: boolean;
  /** Goes on although pods that Bootkeel cannot restart may lose their access to the API. */
  readonly leavePods?: boolean;
}

export interface Stage {
  readonly title: string;
  readonly steps: readonly Step[];
}

const STAGE_TEXT: Readonly<Record<Rotation["stage"], string>> = {
  "trust-both": "Stage 1 of 3: trust both the old and the new.",
  "use-new": "Stage 2 of 3: use the new, and still trust the old.",
  "drop-old": "Stage 3 of 3: drop the old.",
};

/** Each stage is saved, then brought to every machine by the ordinary plan, and only then followed by the next. */
export async function runStages(
  session: Session,
  planned: Planned,
  lock: ClusterLock,
  options: StageOptions,
): Promise<void> {
  const { state, task } = session;
  for (let rotation = pkiOf(session).rotation; rotation; rotation = pkiOf(session).rotation) {
    if (!rotation.paused) task.emit({ type: "notice", message: STAGE_TEXT[rotation.stage] });
    refuseUnreachable((await converge(session, { command: "rotate", intent: { kind: "sync" }, lock })).plan);
    await runPlan(session, planned, lock, stepsOf(session, planned, rotation, options));
    await lock.confirm();
    if (stopsAfter(rotation, options)) return noteInRotation(session, { paused: true });
    await state.save({ pki: advanceRotation(pkiOf(session)) }, task);
  }
}

function stepsOf(
  session: Session,
  { desired }: Planned,
  rotation: Rotation,
  { leavePods = false }: StageOptions,
): Step[] {
  return planStage(desired, rotation, { leavePods, instances: instancesFor(session, rotation) });
}

/** The stages that a run would go through, each with what follows the restarts that bring its keys to the machines. */
export function stagesAhead(session: Session, planned: Planned, pki: Pki, options: StageOptions): Stage[] {
  const { rotation } = pki;
  if (!rotation) return [];
  const stage = { title: STAGE_TEXT[rotation.stage], steps: stepsOf(session, planned, rotation, options) };
  return [
    stage,
    ...(stopsAfter(rotation, options) ? [] : stagesAhead(session, planned, advanceRotation(pki), options)),
  ];
}

function stopsAfter({ paused, stage }: Rotation, { oneStage = false }: StageOptions): boolean {
  return oneStage && !paused && stage !== "drop-old";
}

/** Moves a restored backup's Secrets to the present key. A converge must follow. */
export async function retireBackupKeys(session: Session, lock: ClusterLock): Promise<void> {
  if (!pkiOf(session).restoredKeys) return;
  const planned = await makePlanWithoutKey(session, { kind: "maintain" });
  await runPlan(session, planned, lock, [{ id: "rotate:secrets", after: [], ...REWRITE_SECRETS }]);
  await session.state.save({ pki: withoutBackupKeys(pkiOf(session)) }, session.task);
}

export function refuseUnreachable(
  { unreachable }: Plan,
  fix = "One that misses a stage would be locked out. Bring it back or use `bootkeel machine remove`, then run this again.",
): void {
  if (unreachable.length === 0) return;
  throw new BootkeelError("rotate.machine-down", `${unreachable.join(", ")} did not answer`, { fix });
}
