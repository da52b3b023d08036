import { BootkeelError } from "../base/errors.ts";
import { cloudOf } from "../config/cloud.ts";
import type { LoadedCluster } from "../config/loaded.ts";
import { controllersOf } from "../config/machine.ts";
import type { Timing } from "../engine/run/runner.ts";
import type { Plan } from "../engine/step.ts";
import { tryBucket } from "./backup/try-bucket.ts";
import { refuseDroppedPools } from "./join/pools.ts";
import type { PlanOptions } from "./plan.ts";
import { converge } from "./session/converge.ts";
import { confirmed, refuseRemovals, refuseTogether } from "./session/guards.ts";
import { machineNamed, withSession } from "./session/open.ts";
import type { ConfirmOptions, Session } from "./session/types.ts";
import { awaitHealth } from "./status/await-health.ts";
import { refuseVolumeLoss } from "./volumes/guard.ts";

export interface ApplyOptions extends PlanOptions, ConfirmOptions {
  /** The machines and pools that may be taken out of the cluster. A pool shrinks without it. */
  readonly allowRemove?: readonly string[];
  /** A plan that was saved earlier. If it has gone stale, nothing is changed. */
  readonly plan?: Pick<Plan, "fingerprint">;
  /** Only puts programs and images in place, so that a later `apply` is quick. */
  readonly prepareOnly?: boolean;
}

export interface ApplyResult {
  readonly changed: boolean;
  readonly kubernetes: string;
  readonly timings: readonly Timing[];
}

/** Brings the cluster to the file, and returns only when it works. */
export function apply(loaded: LoadedCluster, options: ApplyOptions = {}): Promise<ApplyResult> {
  return withSession(loaded, options, { release: true, recoveryKey: true }, async (session) => {
    const only = options.only && machineNamed(session, options.only).name;
    const isNew = session.state.record.installed === undefined;
    // A cloud's session keeps a pool for as long as its group exists, so it is the file itself that is asked.
    refuseDroppedPools(loaded.cluster, session.state.record, options.allowRemove);
    const review = async (plan: Plan): Promise<void> => {
      if (options.plan && options.plan.fingerprint !== plan.fingerprint) {
        const message = "the cluster file, the state or the cluster has changed since this plan was saved";
        const fix = "Nothing was changed. Save a new plan with `bootkeel plan --out`.";
        throw new BootkeelError("plan.stale", message, { fix });
      }
      const going = session.state.record.machines.filter(({ name }) => plan.removes.includes(name));
      refuseTogether(
        () => refuseRemovals(session, going, options.allowRemove ?? [], "applying would remove"),
        () => refuseVolumeLoss(session, plan),
      );
      await confirmed(options.confirm, plan);
    };
    const onStepFailure = async (): Promise<void> => (await import("./gather/index.ts")).gatherAfterFailure(session);
    const { changed, plan, timings } = await converge(session, {
      command: "apply",
      intent: { kind: "apply", only, prepareOnly: options.prepareOnly },
      allowRemove: options.allowRemove,
      review,
      onStepFailure,
    });
    refuseUnreached(plan, only);
    if (!options.prepareOnly) {
      await awaitHealth(session, { changed, only, unreachable: plan.unreachable });
      if (isNew) explainAccess(session);
      await tryBucket(session, only);
    }
    return { changed, kubernetes: plan.kubernetes, timings };
  });
}

function refuseUnreached({ unreachable }: Plan, only: string | undefined): void {
  const names = unreachable.filter((name) => (only ?? name) === name);
  if (names.length === 0) return;
  throw new BootkeelError("apply.incomplete", `${names.join(", ")} did not answer, and may not match the file`, {
    fix: "Everything else is done. Bring it back and apply again, or use `bootkeel machine replace` or `bootkeel machine remove`.",
  });
}

function explainAccess({ loaded, machines, task }: Session): void {
  const { endpoint, vip } = loaded.cluster.controlPlane;
  if (loaded.cluster.network.provider === "none") {
    task.emit({
      type: "notice",
      message: "Nodes become Ready, and cluster DNS starts, once you install a pod network.",
    });
  }
  if (endpoint || vip || cloudOf(loaded.cluster) || controllersOf(machines).length === 1) return;
  const message =
    "With no controlPlane.endpoint or vip, the kubeconfig has a context for each control-plane node: switch if one is down.";
  task.emit({ type: "notice", message });
}
