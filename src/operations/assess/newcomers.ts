import type { Machine } from "../../config/machine.ts";
import { factsOf } from "../../plan/observed.ts";
import type { Planned } from "../../plan/planner/index.ts";
import { preflight } from "../../plan/preflight/index.ts";
import type { Step } from "../../plan/step.ts";
import type { Release } from "../../release/release.ts";
import { refuseFixedChanges, throwAll } from "../guards.ts";
import type { Session } from "../session.ts";
import type { MachineSurvey } from "../survey.ts";

/** Until the first install has finished there is no cluster to keep running, so every machine must answer. */
export function refuseHalfInstall(
  session: Session,
  machines: readonly Machine[],
  survey: MachineSurvey,
  unreachable: readonly Machine[],
): void {
  const errors = unreachable.flatMap(({ name }) => {
    const machine = survey.machines[name];
    return machine && !machine.reachable ? [machine.error] : [];
  });
  throwAll("machines.unreachable", "machines do not answer", errors);
  if (machines.some(({ name }) => factsOf(survey, name)?.hasEtcdData)) refuseFixedChanges(session, machines);
}

/** Runs preflight for machines that are new to the cluster, which also measures the network. */
export async function measuredMtu(
  { loaded, access, state, task }: Session,
  parts: {
    machines: readonly Machine[];
    survey: MachineSurvey;
    fresh: readonly Machine[];
    release: Release;
    sharesKernel: boolean;
  },
): Promise<number | undefined> {
  const { survey, fresh, release, sharesKernel } = parts;
  if (fresh.length === 0) return state.record.linkMtu;
  const machines = parts.machines.filter(({ name }) => factsOf(survey, name) && !survey.missing.includes(name));
  const hostOf = (machine: Machine) => access.host(machine);
  const { linkMtu } = await preflight({ loaded, machines, fresh, hostOf, release, sharesKernel }, task);
  return Math.min(linkMtu, state.record.linkMtu ?? linkMtu);
}

/** What a stopped machine holds is unknown, so nothing can be planned until it runs. */
export function withMachinesStarted(survey: MachineSurvey, only: string | undefined, plan: () => Planned): Planned {
  const missing = survey.missing.filter((name) => (only ?? name) === name);
  const stopped = survey.stopped.filter((name) => (only ?? name) === name);
  const names = [...missing, ...stopped];
  if (names.length === 0) return plan();
  const phrases = [
    missing.length > 0 && `make ${missing.join(", ")}`,
    stopped.length > 0 && `start ${stopped.join(", ")}`,
  ];
  const first: Step = {
    id: "machines",
    summary: phrases.filter(Boolean).join("; "),
    after: [],
    action: { kind: "startMachines", names },
  };
  if (stopped.length > 0) return { steps: [first], later: ["whatever differs, once those machines answer"] };
  const { steps, later } = plan();
  return {
    steps: [first, ...steps.map((step) => (step.after.length > 0 ? step : { ...step, after: [first.id] }))],
    later,
  };
}
