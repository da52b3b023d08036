import { BadInput, BootkeelError } from "../../base/errors.ts";
import { namesOf, notAmong } from "../../base/named.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import { controllersOf } from "../../config/machine.ts";
import { factsOf } from "../../engine/observed.ts";
import { planRecovery, type RecoverySource } from "../../engine/self-hosting/recovery.ts";
import type { Step } from "../../engine/step.ts";
import { refuseDroppedPools } from "../join/pools.ts";
import { converge, runPlan } from "../session/converge.ts";
import { confirmed, identityProblem, refuseFixedChanges } from "../session/guards.ts";
import { takeLock } from "../session/locking.ts";
import { observeRunning } from "../session/observe.ts";
import { withSession } from "../session/open.ts";
import type { ConfirmOptions, Session } from "../session/types.ts";

export interface Recovery {
  readonly from: RecoverySource;
  readonly controllers: readonly string[];
  /** Controllers that do not answer, and are left alone. */
  readonly unreachable: readonly string[];
}

export interface RecoverOptions extends ConfirmOptions<[recovery: Recovery, steps: readonly Step[]]> {
  /** Defaults to the checkpoints where the control plane is self-hosted, and else to the state. */
  readonly from?: RecoverySource;
}

/** Brings the control plane back without asking the API anything. etcd's data stays as it is. */
export function recoverControlPlane(loaded: LoadedCluster, options: RecoverOptions = {}): Promise<Recovery> {
  const from = options.from ?? (loaded.cluster.controlPlane.mode === "selfHosted" ? "checkpoints" : "state");
  const fromState = from === "state";
  return withSession(loaded, options, { installed: fromState, release: fromState }, async (session) => {
    const { state, connections } = session;
    if (fromState) refuseUnfitState(session);
    // The machines' own certificates fit even where the state folder is locked, stale or gone.
    else connections.credentials = undefined;
    const all = controllersOf(session.machines);
    const observation = await observeRunning(session, all);
    const controllers = all.filter((machine) => {
      const facts = factsOf(observation, machine.name);
      const problem = facts && identityProblem(session, machine, facts);
      // Checkpoints take nothing from the state, so any state of this cluster will do, or none.
      const harmless = problem?.code === "state.stale" || (problem?.code === "state.lost" && state.generation === 0);
      if (problem && (fromState || !harmless)) throw problem;
      return facts?.record !== undefined;
    });
    const unreachable = namesOf(notAmong(all, controllers));
    if (controllers.length === 0) {
      const message = `no control-plane node answers as this cluster's: ${unreachable.join(", ")}`;
      throw new BootkeelError("recover.no-controller", message, {
        fix: "`bootkeel status` says why, and `bootkeel apply` starts those that are stopped. If they are lost, give --from a backup.",
      });
    }
    const recovery = { from, controllers: namesOf(controllers), unreachable };
    const steps = planRecovery(controllers, from);
    await confirmed(options.confirm, recovery, steps);

    // Nothing is rendered for these steps, which write no file of the cluster's and apply no object.
    const identity = { cluster: loaded.cluster, clusterId: state.clusterId, release: session.releases.describe() };
    const desired = { ...identity, machines: controllers, leaving: [], configs: [], objects: [] };
    const command = "control-plane recover";
    const { lock } = await takeLock(session, observation, { command }, controllers);
    try {
      await runPlan(session, { desired, observed: observation }, lock, steps);
      if (fromState) await converge(session, { command, lock, intent: { kind: "maintain" } });
    } finally {
      await lock.release();
    }
    return recovery;
  });
}

/** The recovery converges on all of the file but its addons, and must take no machine out on the way. */
function refuseUnfitState(session: Session): void {
  session.state.requireUnlocked();
  refuseFixedChanges(session, session.machines);
  refuseDroppedPools(session.loaded.cluster, session.state.record);
  const leaving = notAmong(session.state.record.machines, session.machines);
  if (leaving.length === 0) return;
  throw new BadInput("recover.pending-removal", `${leaving.map(({ name }) => name).join(", ")} left the file`, {
    fix: "Put it back for the recovery, and remove it afterwards. Nothing was changed.",
  });
}
