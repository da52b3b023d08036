import { durationMs } from "../../base/duration.ts";
import { BootkeelError } from "../../base/errors.ts";
import { tracked } from "../../base/events.ts";
import { namesOf } from "../../base/named.ts";
import { poll, unlessEmpty, whenFewer } from "../../base/poll.ts";
import { type Finding, findingText } from "../../engine/health/finding.ts";
import { onCloud, refreshed } from "../cloud/session.ts";
import { memberMachines } from "../session/open.ts";
import type { Session } from "../session/types.ts";
import { examine } from "./examine.ts";

/** A run that changed nothing has nothing to wait for, but the agents put rules back within this time. */
const UNCHANGED_MS = 30_000;
const ID = "health";

export interface Outcome {
  readonly changed: boolean;
  /** The one machine that the run was for. */
  readonly only?: string;
  readonly unreachable: readonly string[];
  /** The claims that the run has already named as having lost their data. */
  readonly lostClaims?: readonly string[];
}

/** Returns once `status` would find nothing wrong with what the run answers for. Anything else is a warning. */
export async function awaitHealth(opened: Session, outcome: Outcome): Promise<void> {
  const { changed, only, unreachable, lostClaims = [] } = outcome;
  const cloud = onCloud(opened);
  const session = cloud ? refreshed(cloud) : opened;
  const { loaded, state, drivers, task } = session;
  const recorded = new Set(namesOf(state.record.machines));
  // A pool's instances come and go by themselves.
  const counts = ({ machine, tolerated, awaitsUser }: Finding): boolean =>
    !tolerated && !awaitsUser && (only ? machine === only : !machine || recorded.has(machine));
  let findings: readonly Finding[] = [];
  const look = async (): Promise<readonly Finding[] | undefined> => {
    const examined = await (drivers?.examine ?? examine)(session, memberMachines(session), unreachable);
    findings = examined.findings.filter(({ lostClaim }) => !lostClaim || !lostClaims.includes(lostClaim));
    return unlessEmpty(findings.filter(counts));
  };
  const wait = (): Promise<void> =>
    poll(look, {
      everyMs: (stalledMs) => Math.min(250 + stalledMs / 4, 2000),
      signal: task.signal,
      patienceMs: Math.min(durationMs(loaded.cluster.rollout.patience), changed ? Infinity : UNCHANGED_MS),
      isProgress: whenFewer(({ length }) => length),
      onLack: ([first]) =>
        first && task.emit({ type: "progress", id: ID, detail: findingText({ ...first, fix: undefined }) }),
      giveUp: (faults) => unhealthy(faults, changed),
    });
  if (await look()) await tracked(task, { id: ID, summary: "wait until the cluster is healthy" }, wait);
  for (const other of findings.filter((each) => !each.awaitsUser && !unreachable.includes(each.machine ?? ""))) {
    task.emit({ type: "warning", message: findingText(other) });
  }
}

function unhealthy(faults: readonly Finding[], changed: boolean): BootkeelError {
  const message = `${changed ? "the file is applied" : "the cluster matches the file"}, but it is not healthy`;
  return new BootkeelError("cluster.unhealthy", message, {
    evidence: faults.map(findingText),
    fix: "Mend that, and `bootkeel status` shows when all is well. `bootkeel logs COMPONENT MACHINE` shows any component's log.",
  });
}
