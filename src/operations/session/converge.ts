import { BootkeelError, hasCode } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { controllersOf } from "../../config/machine.ts";
import { execute } from "../../engine/actions/index.ts";
import { traitsOf } from "../../engine/actions/traits.ts";
import type { ClusterLock } from "../../engine/lock/lock.ts";
import { factsOf } from "../../engine/observed.ts";
import { installedOf } from "../../engine/operator/updates.ts";
import { passGate } from "../../engine/run/gate.ts";
import { runSteps, type Timing } from "../../engine/run/runner.ts";
import type { Plan, Step } from "../../engine/step.ts";
import { Sharing } from "../../engine/transfer/sharing.ts";
import { type ClusterRecord, sameRecord } from "../../state/record.ts";
import { nextRound } from "../cloud/rounds.ts";
import { onCloud } from "../cloud/session.ts";
import { refuseDroppedPools } from "../join/pools.ts";
import { backUpBefore, withWayBack } from "../upgrade/backup.ts";
import { guardStep } from "../volumes/plan.ts";
import { withFileDiffs } from "./file-diffs.ts";
import { type Intent, type Reach, reachOf } from "./intent.ts";
import { takeLock, withLock } from "./locking.ts";
import { makePlan, type Planned, type Round } from "./make-plan.ts";
import type { Session } from "./types.ts";

/** Someone who took this long over a plan may have agreed to one that no longer fits. */
const PONDERING_MS = 2000;

export interface ConvergeOptions {
  readonly intent: Intent;
  /** Shown to whoever finds the cluster locked. */
  readonly command: string;
  /** Is shown the first plan, if it has steps, and stops the run by throwing. */
  readonly review?: (plan: Plan) => Promise<void> | void;
  /** Runs while the machines are still as the failure left them. */
  readonly onStepFailure?: () => Promise<void>;
  /** The pools that may have left the file. */
  readonly allowRemove?: readonly string[];
  /** A lock that the caller holds, and releases. */
  readonly lock?: ClusterLock;
}

export interface Converged {
  readonly changed: boolean;
  /** The last plan. Its `unreachable` machines have not been brought to the file. */
  readonly plan: Plan;
  readonly timings: readonly Timing[];
}

/** Plans and runs until the cluster matches the file and the state. Some work takes several rounds. */
export async function converge(opened: Session, options: ConvergeOptions): Promise<Converged> {
  const { intent, command } = options;
  refuseDroppedPools(opened.loaded.cluster, opened.state.record, options.allowRemove);
  opened.state.requireUnlocked();
  const cloud = onCloud(opened);
  const timings: Timing[] = [];
  let previous: Round | undefined;
  const look = (): Promise<Round> =>
    timed(timings, "plan", "observe and plan", async () =>
      cloud ? nextRound(cloud, intent, previous) : { ...(await makePlan(opened, intent)), session: opened, intent },
    );
  const rounds = new Set<string>();
  let changed = false;
  let lock = options.lock;
  let planned = await look();
  let pondered = await reviewed(planned, options);

  try {
    for (; ; previous = planned, planned = await look()) {
      const { plan, session } = planned;
      const reach = reachOf(planned.intent);
      if (previous?.preview === "way in") await reviewed(planned, options);
      if (plan.steps.length === 0 && plan.later.length === 0 && !planned.reaches) {
        const { record } = session.state;
        if (!record.etcdKnownToApi || !isWhole(planned, reach)) break;
        // The run that restarted the API servers was cut short before it could note that.
        await session.state.save({ record: { ...record, etcdKnownToApi: undefined } }, session.task);
        continue;
      }
      const provisioning = plan.steps.filter(({ action }) => traitsOf(action).provisions);
      if (provisioning.length > 0 || !planned.preview) {
        refuseRepeat(rounds, plan);
        changed ||= plan.steps.length + plan.later.length > 0;
      }
      if (provisioning.length > 0 || planned.preview) {
        timings.push(...(await provision(planned, provisioning, lock, command)));
        pondered = false;
        continue;
      }
      if (!lock) {
        const taken = await timed(timings, "lock", "take the lock", () =>
          takeLock(session, planned.observed, { command, without: reach.without }),
        );
        lock = taken.lock;
        if (pondered || !taken.undisturbed) planned = sameAs(plan, await look());
      }
      await save(session, planned);
      try {
        timings.push(...(await runPlan(session, planned, lock, planned.plan.steps)));
      } catch (error) {
        await options.onStepFailure?.();
        throw await withWayBack(session, error);
      }
      await session.state.save({ record: recordAfter(session, planned, reach) }, session.task);
      if (plan.later.length > 0) continue;
      timings.push(...(await runPlan(session, planned, lock, stateCopySteps(session, planned, reach))));
      break;
    }
  } finally {
    if (!options.lock) await lock?.release();
    await opened.releases.save();
  }
  return { changed, plan: planned.plan, timings };
}

/** Says whether the user took long. */
async function reviewed(round: Round, { review }: ConvergeOptions): Promise<boolean> {
  if (!review || round.plan.steps.length === 0) return false;
  const shown = await withFileDiffs(round.session, round);
  const start = performance.now();
  await review(shown);
  return performance.now() - start > PONDERING_MS;
}

/** OpenTofu can end instances, so it runs under the lock, unless it may be what brings most controllers back. */
async function provision(
  round: Round,
  steps: readonly Step[],
  held: ClusterLock | undefined,
  command: string,
): Promise<Timing[]> {
  const { session, preview } = round;
  const run = (lock?: ClusterLock): Promise<Timing[]> => runPlan(session, round, lock, steps);
  // The cluster's id is saved first, so that whatever an interrupted run has made can be found and removed.
  await (preview ? session.state.save({}, session.task) : save(session, round));
  if (held || preview !== "whole" || steps.length === 0 || !session.state.record.installed) return run(held);
  return withLock(session, command, run).catch((error: unknown) => {
    if (hasCode(error, "lock.no-majority")) return run();
    throw error;
  });
}

/** Runs steps under the lock, with the one executor. */
export function runPlan(
  session: Session,
  { desired, observed, cloud }: Pick<Planned, "desired" | "observed" | "cloud">,
  lock: ClusterLock | undefined,
  steps: readonly Step[],
): Promise<Timing[]> {
  const { loaded, connections, platform, state, releases } = session;
  const sharing = platform.sharesKernel ? undefined : new Sharing(connections.transport, steps);
  const run = {
    desired,
    observed,
    connections,
    platform,
    state,
    cloud,
    lock,
    sharing,
    locate: loaded.locate,
    artifacts: releases.artifacts(desired.release),
    // A recovery from checkpoints needs no state folder.
    stateCopy: state.generation > 0 ? { text: state.exportCopy(), generation: state.generation } : undefined,
    backUp: () => backUpBefore(session, desired.release.kubernetes),
  };
  const perform = async (step: Step, task: Task): Promise<void> => {
    await guardStep(session, desired, step);
    await passGate({ ...run, step, task });
    await (session.drivers?.execute ?? execute)(run, step, task);
    await sharing?.finished(step);
  };
  return runSteps(steps, perform, session.task).finally(() => sharing?.close());
}

async function save({ state, releases, task }: Session, { pki, record }: Planned): Promise<void> {
  await Promise.all([state.save({ pki, record }, task), releases.save()]);
}

/** Whether every machine that answers matches the file once this plan has run. */
function isWhole({ observed, plan }: Planned, { only, prepareOnly }: Reach): boolean {
  const awaitsCluster = plan.steps.some(({ action }) => action.kind === "awaitCluster");
  return only === undefined && (awaitsCluster || (observed.api !== undefined && !prepareOnly));
}

function recordAfter({ state: { record } }: Session, planned: Planned, reach: Reach): ClusterRecord {
  const { desired, plan, reaches } = planned;
  const removed = new Set(plan.steps.flatMap(({ action, machine }) => (action.kind === "deleteNode" ? [machine] : [])));
  const whole = isWhole(planned, reach);
  return {
    ...record,
    machines: record.machines.filter(({ name }) => !removed.has(name)),
    podRanges: Object.fromEntries(Object.entries(record.podRanges).filter(([name]) => !removed.has(name))),
    ...(record.adoption && reaches && { adoption: { ...record.adoption, stage: reaches } }),
    ...(whole && { installed: installedOf(desired.release), upgradingTo: undefined, etcdKnownToApi: undefined }),
  };
}

/** The run's outcome changed the state after the controllers were given their copies, or it left some of them out. */
function stateCopySteps({ state }: Session, { desired, observed, record }: Planned, { only }: Reach): Step[] {
  if (sameRecord(record, state.record) && only === undefined) return [];
  // A copy would claim the machines that have just been given back to kubeadm.
  if (record.adoption?.stage === "give-back") return [];
  return controllersOf(desired.machines)
    .filter(({ name }) => ((only ?? name) === name ? factsOf(observed, name) : factsOf(observed, name)?.record))
    .map(({ name }) => stateCopyStep(name));
}

export function stateCopyStep(machine: string): Step {
  return {
    id: `state:${machine}`,
    machine,
    summary: "update its copy of the state",
    after: [],
    action: { kind: "record" },
  };
}

function sameAs(agreed: Plan, planned: Round): Round {
  if (planned.plan.fingerprint === agreed.fingerprint) return planned;
  throw new BootkeelError("plan.stale", "the cluster changed between planning and applying", {
    fix: "Nothing was changed. Run the command again to see the new plan.",
  });
}

function refuseRepeat(rounds: Set<string>, plan: Plan): void {
  const round = JSON.stringify([plan.kubernetes, plan.steps.map(({ id }) => id), plan.later]);
  if (rounds.has(round)) {
    throw new BootkeelError("apply.stuck", "the same steps are needed again after they ran", {
      evidence: [...plan.steps.map(({ machine, summary }) => `${machine ?? "cluster"}: ${summary}`), ...plan.later],
      fix: "Something keeps undoing them. See `bootkeel status`, and `bootkeel gather` for the logs.",
    });
  }
  rounds.add(round);
}

async function timed<T>(timings: Timing[], id: string, summary: string, work: () => Promise<T>): Promise<T> {
  const start = performance.now();
  const result = await work();
  timings.push({ id, summary, after: [], start, end: performance.now() });
  return result;
}
