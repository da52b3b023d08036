import { BootkeelError } from "../../base/errors.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import type { Machine } from "../../config/machine.ts";
import { findingText } from "../../engine/health/finding.ts";
import { describeHolder, isHeld } from "../../engine/lock/lock.ts";
import { BLANK_FACTS, factsOf } from "../../engine/observed.ts";
import { withUpdates } from "../../engine/operator/updates.ts";
import type { MemberStatus } from "../../etcd/members.ts";
import { CHECKPOINT_REVISION } from "../../render/self-hosting/names.ts";
import { identityProblem } from "../session/guards.ts";
import type { ObservedMachines } from "../session/observe.ts";
import { knownMachines, withSession } from "../session/open.ts";
import type { CommonOptions, Session } from "../session/types.ts";
import { warnOfEndOfLife } from "../session/warnings.ts";
import { keyConcerns } from "../state/concerns.ts";
import { lastBackupOf, warningsOf } from "./concerns.ts";
import { examine } from "./examine.ts";
import type { MachineStatus } from "./machine.ts";

export interface ClusterStatus {
  readonly cluster: string;
  /** There are no `problems`. */
  readonly healthy: boolean;
  readonly machines: readonly MachineStatus[];
  readonly etcd: readonly MemberStatus[];
  /** When the newest scheduled backup was taken. */
  readonly lastBackup?: string;
  readonly problems: readonly string[];
  readonly warnings: readonly string[];
}

/** Reports on whatever answers. It changes nothing, and needs neither the state's key nor the state. */
export function status(loaded: LoadedCluster, options: CommonOptions = {}): Promise<ClusterStatus> {
  return withSession(loaded, options, {}, async (session) => {
    const { state, connections } = session;
    // The machines' own certificates fit even where the state folder is locked, stale or gone.
    connections.credentials = undefined;
    const { seen, findings, observation, ours } = await examine(session, knownMachines(session));
    if (state.generation === 0 && ours.length === 0) {
      const message = `there is no state for ${state.name}, and no machine that answers holds it`;
      const errors = Object.values(observation.machines).flatMap((found) => (found.reachable ? [] : found.error));
      throw new BootkeelError("state.missing", message, {
        where: state.directory,
        evidence: errors.map(({ where, message }) => `${where}: ${message}`),
        fix: "Make the cluster with `bootkeel apply`, or name its state folder with --state.",
      });
    }
    const { machines, etcd } = seen;
    warnOfEndOfLife(
      session.task,
      machines.flatMap(({ apiServerVersion }) => apiServerVersion ?? []),
    );
    // These are no fault of the running cluster, so they do not stop `apply`.
    const keys = keyConcerns(session);
    const problems = [...findings.filter(({ tolerated }) => !tolerated).map(findingText), ...keys.problems];
    const warnings = [
      ...findings.filter(({ tolerated }) => tolerated).map(findingText),
      ...warningsOf(loaded.cluster, seen, new Date()),
      ...keys.warnings,
      ...aboutState(session, ours, observation),
    ];
    return {
      cluster: state.name,
      healthy: problems.length === 0,
      machines,
      etcd,
      lastBackup: lastBackupOf(machines),
      problems,
      warnings,
    };
  });
}

function aboutState(session: Session, ours: readonly Machine[], observation: ObservedMachines): string[] {
  const { record, pki } = session.state;
  const rotation = pki?.rotation;
  const seen = ours.map((machine) => ({ machine, facts: factsOf(observation, machine.name) ?? BLANK_FACTS }));
  const { upgradingTo } = withUpdates(
    record,
    seen.map(({ facts }) => facts.update),
  );
  const lock = seen.map(({ facts }) => facts.lock).find(isHeld);
  const [mismatch] = seen.flatMap(({ machine, facts }) => identityProblem(session, machine, facts) ?? []);
  return [
    ...seen.flatMap(({ machine: { name }, facts }) =>
      Object.entries(facts.running)
        .filter(([, revision]) => revision === CHECKPOINT_REVISION)
        .map(([part]) => `${name}: ${part} runs from its checkpoint; \`bootkeel apply\` repairs its DaemonSet.`),
    ),
    mismatch && `${mismatch.where}: ${mismatch.message}. ${mismatch.fix}`,
    lock && `The cluster is locked by ${describeHolder(lock.holder)}.`,
    upgradingTo && `The upgrade to ${upgradingTo} has not finished; \`bootkeel apply\` resumes it.`,
    rotation && `The rotation of ${rotation.keys.join(", ")} has not finished; \`bootkeel rotate resume\` finishes it.`,
  ].flatMap((text) => text || []);
}
