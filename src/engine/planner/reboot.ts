import type { Machine } from "../../config/machine.ts";
import { isCordonedByUs, isCordonedFor, wantsReboot } from "../../kube/drain/cordon.ts";
import type { Node } from "../../kube/types.ts";
import type { Desired } from "../desired.ts";
import type { Observed } from "../observed.ts";
import type { Step } from "../step.ts";
import { type After, Graph } from "./graph.ts";
import { withInterruptions } from "./interruptions.ts";
import { type MachineSteps, stepsFor } from "./machine-steps.ts";
import { awaitEvicted, canDrain, disruptionOf, inBatches } from "./roll.ts";

export interface RebootRequest {
  /** Every machine that was asked for. One that an earlier run left cordoned is put back even if it needs no reboot. */
  readonly chosen: readonly string[];
  readonly rebooting: readonly string[];
  /** Runs on each, once it is drained. */
  readonly command?: string;
}

/** The control plane singly and then workers in batches, after any that an earlier run left out of service. */
export function planReboots(desired: Desired, observed: Observed, request: RebootRequest): Step[] {
  const graph = new Graph();
  const nodes = observed.api?.nodes ?? [];
  // A reboot does not give a machine the upgrade that it missed.
  const behind = nodes.filter((node) => isCordonedFor(node, "missed-upgrade"));
  const cordoned = new Set(
    nodes.filter((node) => isCordonedByUs(node) && !behind.includes(node)).map((node) => node.metadata.name),
  );
  const chosen = desired.machines.filter(({ name }) => request.chosen.includes(name));
  const machines = stepsFor(graph, desired, observed, chosen);
  const pending = machines.filter(({ name }) => request.rebooting.includes(name) && !cordoned.has(name));
  const leftOut = machines.filter(({ name }) => cordoned.has(name));

  const reboot = (machine: MachineSteps, after: After): After => {
    const disrupts = disruptionOf(machine);
    const drains = canDrain(nodes);
    let done = after;
    if (request.rebooting.includes(machine.name)) {
      if (drains)
        done = machine.add("drain", { summary: "drain it", after: done, disrupts, action: { kind: "drain" } });
      done = machine.openHooks(done);
      if (request.command !== undefined) done = runCommand(machine, request.command, done);
      done = machine.add("reboot", { summary: "reboot it", after: done, disrupts, action: { kind: "reboot" } });
    }
    done = machine.add("ready", { summary: "wait for its Node", after: done, action: { kind: "awaitNode" } });
    done = machine.closeHooks(done);
    if ((drains || cordoned.has(machine.name)) && !behind.some(({ metadata }) => metadata.name === machine.name)) {
      done = machine.add("uncordon", { summary: "uncordon it", after: done, action: { kind: "uncordon" } });
    }
    return drains && request.rebooting.includes(machine.name) ? awaitEvicted(machine, done) : done;
  };
  const size = desired.cluster.rollout.maxUnavailable;
  inBatches(pending, size, inBatches(leftOut, size, [], reboot), reboot);
  return graph.steps;
}

/** One Node after another. Each reboots by itself once it has leave, and its turn ends with its cordon. */
export function planOsReboots(asking: readonly Node[], nodes: readonly Node[], servers: readonly Machine[]): Step[] {
  const graph = new Graph();
  const kind = canDrain(nodes) ? "drain" : "cordon";
  asking.reduce<After>((after, { metadata: { name: machine } }) => {
    const disrupts = servers.some(({ name }) => name === machine) ? "etcd" : "workloads";
    const closed = graph.add(kind, { machine, summary: `${kind} it`, after, disrupts, action: { kind } });
    const summary = "let it reboot: it has an OS update";
    return graph.add("grant", { machine, summary, after: closed, disrupts, action: { kind: "grantReboot" } });
  }, []);
  return graph.steps;
}

/** What the agents would do next, for a plan to show. */
export function pendingOsReboots(desired: Desired, { api }: Observed): Step[] | undefined {
  if (!api?.nodes.some(wantsReboot)) return undefined;
  const servers = desired.machines.filter(({ role }) => role !== "worker");
  return withInterruptions(desired, planOsReboots(api.nodes.filter(wantsReboot), api.nodes, servers));
}

/** A command by itself, on machines that stay in service. It may restart anything, so it is gated like a reboot. */
export function planCommands(desired: Desired, observed: Observed, names: readonly string[], command: string): Step[] {
  const graph = new Graph();
  const chosen = desired.machines.filter(({ name }) => names.includes(name));
  const run = (machine: MachineSteps, after: After): After => runCommand(machine, command, after);
  inBatches(stepsFor(graph, desired, observed, chosen), desired.cluster.rollout.maxUnavailable, [], run);
  return graph.steps;
}

function runCommand(machine: MachineSteps, command: string, after: After): After {
  const action = { kind: "runCommand", command } as const;
  return machine.add("command", { summary: "run the command", after, disrupts: disruptionOf(machine), action });
}
