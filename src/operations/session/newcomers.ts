import type { Machine } from "../../config/machine.ts";
import { factsOf } from "../../engine/observed.ts";
import type { Planned } from "../../engine/planner/index.ts";
import { preflight } from "../../engine/preflight/index.ts";
import type { Step } from "../../engine/step.ts";
import type { Release } from "../../release/release.ts";
import { isChangingHands } from "../../state/record.ts";
import { withConfinement } from "./confinement.ts";
import { refuseFixedChanges, throwAll } from "./guards.ts";
import type { ObservedMachines } from "./observe.ts";
import type { Session } from "./types.ts";

/** Until the first install has finished there is no cluster to keep running, so every machine must answer. */
export function refuseHalfInstall(
  session: Session,
  machines: readonly Machine[],
  observation: ObservedMachines,
  unreachable: readonly Machine[],
): void {
  const errors = unreachable.flatMap(({ name }) => {
    const machine = observation.machines[name];
    return machine && !machine.reachable ? [machine.error] : [];
  });
  throwAll("machines.unreachable", "machines do not answer", errors);
  if (machines.some(({ name }) => factsOf(observation, name)?.hasEtcdData)) refuseFixedChanges(session, machines);
}

/** Runs preflight for machines that are new to the cluster, or just for `only`, and says what the record keeps of it. */
export async function checkNewcomers(
  { loaded, platform, connections, drivers, state: { record }, task }: Session,
  all: readonly Machine[],
  observation: ObservedMachines,
  { release, only }: { readonly release: Release; readonly only?: string },
): Promise<{ linkMtu?: number; sharesKernel: boolean }> {
  const sharesKernel =
    platform.sharesKernel || all.every(({ name }) => factsOf(observation, name)?.sharesKernel ?? record.sharesKernel);
  const machines = all.filter(({ name }) => factsOf(observation, name) && !observation.missing.includes(name));
  const fresh = machines.filter(({ name }) => !factsOf(observation, name)?.record && (only ?? name) === name);
  if (fresh.length === 0) return { linkMtu: record.linkMtu, sharesKernel };
  const hostOf = (machine: Machine) => connections.host(machine);
  const check = drivers?.preflight ?? preflight;
  const asRendered = { ...loaded, cluster: withConfinement(loaded.cluster, record) };
  const { linkMtu } = await check(
    { loaded: asRendered, machines, fresh, hostOf, release, sharesKernel, adopts: isChangingHands(record) },
    task,
  );
  return { linkMtu: Math.min(linkMtu, record.linkMtu ?? linkMtu), sharesKernel };
}

/** What a stopped machine holds is unknown, so nothing can be planned until it runs. */
export function withMachinesStarted(
  observation: ObservedMachines,
  only: string | undefined,
  plan: () => Planned,
): Planned {
  const missing = observation.missing.filter((name) => (only ?? name) === name);
  const stopped = observation.stopped.filter((name) => (only ?? name) === name);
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
