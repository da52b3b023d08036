import { setTimeout as sleep } from "node:timers/promises";
import { BootkeelError } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { poll } from "../../base/poll.ts";
import { type Machine, machineLabel } from "../../config/machine.ts";
import { requestTimeoutMs } from "../../render/components/etcd-timeout.ts";
import type { StepContext } from "../actions/context.ts";
import { traitsOf } from "../actions/traits.ts";
import type { Step } from "../step.ts";
import { type ControlPlane, controlPlaneOf, handOverLead, safetyProblem, serverNamed } from "./safety.ts";

/** How often a gate that is shut is tried again before the run stops: a neighbour may have only just restarted. */
const TRIES = 10;

export interface Gate {
  readonly plane: ControlPlane;
  readonly lock: { confirm(): Promise<void> } | undefined;
  /** etcd's time-out for a request. */
  readonly settleMs: number;
  readonly leaving?: readonly Machine[];
}

/** The gate of a run that has the cluster file. */
export function passGate(context: StepContext): Promise<void> {
  const { desired, lock, step, task } = context;
  const settleMs = requestTimeoutMs(desired.cluster);
  return admit({ plane: controlPlaneOf(context), lock, settleMs, leaving: desired.leaving }, step, task);
}

/** Lets a disruptive step through only while this run holds the lock and the rest of the cluster can carry on. */
export async function admit(gate: Gate, step: Step, task: Task): Promise<void> {
  if (!step.disrupts) return;
  await gate.lock?.confirm();
  const target = serverNamed(gate.plane, step.machine);
  if (!target || step.disrupts === "workloads") return;
  await awaitSafety(gate, target, step, task);

  // A change of etcd's leader drops the writes under way, which fail only at etcd's time-out. If the controller were
  // out meanwhile, a client could be refused by it and have its retry dropped, or the reverse.
  const stops = step.disrupts === "etcd" && target.role === "control-plane" && traitsOf(step.action).stopsServing;
  if (!stops || !(await handOverLead(gate.plane, target))) return;
  task.emit({ type: "progress", id: step.id, detail: "another member now leads etcd; letting writes settle" });
  await sleep(gate.settleMs, undefined, { signal: task.signal });
  await gate.lock?.confirm();
  await awaitSafety(gate, target, step, task);
}

function awaitSafety({ plane, leaving }: Gate, target: Machine, step: Step, task: Task): Promise<void> {
  const outage = { stopsEtcd: step.disrupts === "etcd", leaves: leaving?.includes(target) };
  let tries = 0;
  return poll(() => safetyProblem(plane, target, outage), {
    everyMs: 1000,
    signal: task.signal,
    isProgress: () => ++tries < TRIES,
    onLack: (detail) => tries === 1 && task.emit({ type: "progress", id: step.id, detail }),
    giveUp: (problem) =>
      new BootkeelError("gate.unsafe", `it is not safe to ${step.summary.split(":")[0]}`, {
        where: machineLabel(target),
        evidence: [problem],
        fix: `${target.name} was not touched. Bring the others back or replace them with \`bootkeel machine replace\`, then run the command again.`,
      }),
  });
}
