import { BootkeelError } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import type { Machine } from "../../config/machine.ts";
import { runChecked } from "../../host/checked.ts";
import type { Host } from "../../host/host.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { Platform } from "../../platforms/platform.ts";
import type { ArtifactSource } from "../../release/release.ts";
import type { Component, ComponentName } from "../../render/machine-config.ts";
import type { StateFolder } from "../../state/folder.ts";
import { componentOf, type Desired, type DesiredMachines, everyMachine } from "../desired.ts";
import type { ClusterLock } from "../lock/lock.ts";
import type { Observed } from "../observed.ts";
import type { Connections } from "../run/connections.ts";
import type { CloudAction, Step } from "../step.ts";
import type { Sharing } from "../transfer/sharing.ts";

/** What every step is run with. Each `site` of the traits table adds what only it has. */
export interface Run {
  readonly desired: DesiredMachines;
  readonly observed: Pick<Observed, "machines">;
  readonly connections: Connections;
  /** Undefined where the run has none of its own: at first boot, on an order, and before any controller exists. */
  readonly lock: Pick<ClusterLock, "confirm" | "forget"> | undefined;
  /** Only a workstation has the cluster file. */
  readonly locate?: LoadedCluster["locate"];
  /** Only where archives have a network to cross. */
  readonly sharing?: Sharing;
}

export interface MachineRun extends Run {
  readonly artifacts: ArtifactSource;
  /** For a run that may claim a controller. */
  readonly stateCopy?: { readonly text: string; readonly generation: number };
}

export interface ClusterRun extends Run {
  readonly desired: Desired;
  readonly observed: Observed;
}

export type WorkstationRun = MachineRun &
  ClusterRun & {
    readonly platform: Platform;
    readonly state: StateFolder;
    readonly cloud?: (action: CloudAction, task: Task) => Promise<void>;
    /** Makes the backup that precedes an upgrade, and says where it is. */
    readonly backUp: () => Promise<string>;
  };

export type StepContext<Own extends Run = Run> = Own & { readonly step: Step; readonly task: Task };
export type MachineContext<Own extends Run = Run> = StepContext<Own> & {
  readonly machine: Machine;
  readonly host: Host;
};

export function onMachine<Own extends Run>(
  context: StepContext<Own>,
  name = context.step.machine,
): MachineContext<Own> {
  const machine = everyMachine(context.desired).findLast((each) => each.name === name);
  if (!machine) throw mismatch(context, `the machine ${name}`);
  return { ...context, machine, host: context.connections.host(machine) };
}

/** Runs a script that must succeed on the step's machine. `what` completes "could not ...". */
export function runOn({ host, task }: MachineContext, script: string, what: string): Promise<string> {
  return runChecked(host, script, what, { signal: task.signal });
}

export function withApi<T>({ connections, task }: StepContext, work: (client: KubeClient) => Promise<T>): Promise<T> {
  return connections.withApi(work, task.signal);
}

export function placeOf({ locate }: Run, path: readonly (string | number)[]): string {
  return locate?.(path) ?? "the cluster file";
}

export function desiredComponent(context: MachineContext, name: ComponentName): Component {
  const config = context.desired.configs.find(({ machine }) => machine.name === context.machine.name);
  const component = config && componentOf(config, name);
  if (!component) throw mismatch(context, `${name} on ${context.machine.name}`);
  return component;
}

function mismatch({ step }: StepContext, what: string): BootkeelError {
  return new BootkeelError("plan.stale", `the step ${step.id} needs ${what}, which the cluster file does not have`, {
    fix: "Plan again.",
  });
}
