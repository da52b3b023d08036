import { BootkeelError } from "../../base/errors.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import { planForgetting } from "../../engine/rotate/planner.ts";
import type { Step } from "../../engine/step.ts";
import type { Pki, Rotation } from "../../pki/pki.ts";
import { beginRotation, renewLeaves, replaceAdmin } from "../../pki/rotation.ts";
import { isMet } from "../../release/feed/choose.ts";
import { refuseUnfinishedTakeover } from "../adopt/progress.ts";
import { refuseDroppedPools } from "../join/pools.ts";
import { converge, runPlan } from "../session/converge.ts";
import { confirmed } from "../session/guards.ts";
import { withLock } from "../session/locking.ts";
import { makePlanWithoutKey, type Planned } from "../session/make-plan.ts";
import { pkiOf, withSession } from "../session/open.ts";
import type { ConfirmOptions, Session } from "../session/types.ts";
import { poolEffects } from "./instances.ts";
import { describeWork, type Work, workFor } from "./scope.ts";
import {
  refuseUnreachable,
  retireBackupKeys,
  runStages,
  type Stage,
  type StageOptions,
  stagesAhead,
} from "./stages.ts";
import type { RotateTarget } from "./target.ts";
import { refuseDeadWebhooks } from "./webhooks.ts";

export interface RotationPlan {
  /** What will happen, a sentence each. */
  readonly effects: readonly string[];
  readonly stages: readonly Stage[];
  /** What `apply` would do now. A rotation does that too. */
  readonly pending: readonly Step[];
}

export type RotateOptions = ConfirmOptions<[plan: RotationPlan]> & StageOptions;

export interface RotateResult {
  /** The stage that it stopped after, with `oneStage`. */
  readonly pausedAfter?: Rotation["stage"];
  /** Kubeconfigs that were handed out earlier no longer work, or soon will not. */
  readonly kubeconfigChanged: boolean;
}

/** Replaces certificates or keys. If it is cut short, the same call finishes it. */
export function rotate(
  loaded: LoadedCluster,
  target: RotateTarget,
  options: RotateOptions = {},
): Promise<RotateResult> {
  return withSession(loaded, options, { installed: true, release: true, rotating: true }, async (session) => {
    session.state.requireUnlocked();
    refuseUnfinishedTakeover(session.state.record);
    const work = workFor(target, pkiOf(session), session);
    const changed = await changedPki(session, work);
    const planned = await pendingPlan(session, work);
    const stages = work.keys.length > 0 ? stagesAhead(session, planned, changed, options) : [];
    const effects = [...describeWork(work), ...poolEffects(loaded.cluster, work)];
    await confirmed(options.confirm, { effects, stages, pending: planned.plan.steps });

    return withLock(session, `rotate ${target.what}`, async (lock) => {
      await session.state.save({ pki: changed }, session.task);
      // The clients that looked at the cluster may hold the very certificates that have expired.
      await session.connections.renewClients();
      if (target.what === "resume") await retireBackupKeys(session, lock);
      if (work.leaves) await runPlan(session, planned, lock, planForgetting(planned.desired.machines));
      if (work.keys.length > 0) await runStages(session, planned, lock, options);
      // After the stages, this only brings the controllers' copies of the state up to date.
      const { plan } = await converge(session, { command: "rotate", intent: { kind: "sync" }, lock });
      if (work.leaves) refuseUnreachable(plan, "Bring it back and run `bootkeel apply`. Everything else is done.");
      const pausedAfter = work.keys.length > 0 ? pkiOf(session).rotation?.stage : undefined;
      return { pausedAfter, kubeconfigChanged: work.admin || work.leaves || work.keys.includes("kubernetes") };
    });
  });
}

async function changedPki(session: Session, work: Work): Promise<Pki> {
  const settings = { security: session.loaded.cluster.security, values: session.values, now: new Date() };
  let pki = pkiOf(session);
  if (work.admin) pki = replaceAdmin(pki, settings);
  if (work.leaves) pki = await renewLeaves(pki, settings);
  return work.keys.length > 0 && !pki.rotation ? beginRotation(pki, work.keys, settings) : pki;
}

/** A rotation converges on the whole file, so what is too big to ride along with it is refused first. */
async function pendingPlan(session: Session, work: Work): Promise<Planned> {
  // The file may already name the CA that the rotation is about to bring in.
  const { loaded, state } = session;
  const cluster = { ...loaded.cluster, security: { ...loaded.cluster.security, authorities: {} } };
  const planned = await makePlanWithoutKey({ ...session, loaded: { ...loaded, cluster } }, { kind: "sync" });
  const { plan } = planned;
  const upgrades = !isMet(cluster.kubernetes.version, state.record.installed?.kubernetes ?? "");
  if (plan.removes.length > 0 || upgrades || plan.kubernetes !== state.record.installed?.kubernetes) {
    const what = plan.removes.length > 0 ? `the removal of ${plan.removes.join(", ")}` : "an upgrade";
    throw new BootkeelError("rotate.pending-changes", `${what} is pending`, {
      fix: "Finish that with `bootkeel apply`, or undo it in the file. Nothing was changed.",
    });
  }
  refuseDroppedPools(cluster, state.record);
  if (work.keys.length > 0) refuseUnreachable(plan);
  await refuseDeadWebhooks(session, work, planned);
  return planned;
}
