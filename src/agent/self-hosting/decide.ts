/** A pod that the cluster runs on this machine, and that is not being deleted. */
export interface Parent {
  readonly uid: string;
  /** Of its spec and of what it mounts. Absent while those cannot be read, or if no static pod could run it. */
  readonly digest?: string;
  readonly running: boolean;
  /** Its own process has just answered that it is not well. */
  readonly failing: boolean;
  /** For how long these very processes have been healthy. Absent if they are not, or were not asked. */
  readonly healthyMs?: number;
  /** For how long the API has been known to want it here. */
  readonly assignedMs?: number;
}

/** All that is known of one workload on this machine. */
export interface Situation {
  /** It is the API server, the controller manager or the scheduler. */
  readonly vital: boolean;
  /** Bootkeel is running it as a static pod. */
  readonly heldStatic: boolean;
  readonly saved?: {
    readonly parent: string;
    readonly digest: string;
    /** It takes ports of the machine that it cannot share, so no parent can start while it runs. */
    readonly exclusive: boolean;
  };
  readonly running: boolean;
  /** Newest first. */
  readonly parents: readonly Parent[];
  /** For how long an API that answers has listed no parent. */
  readonly orphanedMs?: number;
}

export interface Decision {
  /** The uid of the parent that becomes the checkpoint. */
  readonly save?: string;
  readonly run: boolean;
  readonly drop: boolean;
  /** Nothing serves and there is no checkpoint, so the static pod is the only way back. */
  readonly unpark: boolean;
}

export const STEADY_MS = 3000;
export const PROVEN_MS = 30_000;
export const TRIAL_MS = 60_000;
export const ORPHAN_MS = 60_000;

export function decide(situation: Situation): Decision {
  const { vital, heldStatic, saved, parents, orphanedMs } = situation;
  return {
    save: successor(situation),
    run: shouldRun(situation),
    drop: !vital && saved !== undefined && parents.length === 0 && (orphanedMs ?? 0) >= ORPHAN_MS,
    unpark: vital && !heldStatic && !saved && parents.every(({ healthyMs }) => healthyMs === undefined),
  };
}

/** Replacing a version that is known to work takes longer than having a first one, or the same one again. */
function successor({ saved, parents }: Situation): string | undefined {
  const isSaved = ({ uid, digest }: Parent): boolean => uid === saved?.parent && digest === saved.digest;
  const best = parents.find((parent) => {
    // One look that misses the saved parent must not bring back an older one.
    if (isSaved(parent) && parent.healthyMs !== undefined) return true;
    const { digest, healthyMs = 0 } = parent;
    const replaces = saved !== undefined && saved.digest !== digest;
    return digest !== undefined && healthyMs >= (replaces ? PROVEN_MS : STEADY_MS);
  });
  return best && !isSaved(best) ? best.uid : undefined;
}

function shouldRun({ vital, heldStatic, saved, running, parents, orphanedMs }: Situation): boolean {
  if (!saved || parents.some(({ healthyMs = 0 }) => healthyMs >= STEADY_MS)) return false;
  // `apply` retires it, once it has seen the static pod serve.
  if (heldStatic) return running;
  if (!vital && parents.length === 0 && orphanedMs !== undefined) return false;
  if (!vital && saved.exclusive && parents.some(({ assignedMs = TRIAL_MS }) => assignedMs < TRIAL_MS)) return false;
  // A second copy of what is running already would fare no better.
  const stands = (parent: Parent): boolean =>
    parent.healthyMs !== undefined || (parent.running && parent.digest === saved.digest && !parent.failing);
  return running || !parents.some(stands);
}
