import { BootkeelError } from "../../base/errors.ts";
import { notAmong } from "../../base/named.ts";
import type { ComponentName } from "../../render/machine-config.ts";
import { componentOf, type Desired, objectKey, referenceTo } from "../desired.ts";
import { KUBEADM_REVISION } from "../machine/scripts.ts";
import type { Observed } from "../observed.ts";
import { type After, Graph } from "../planner/graph.ts";
import type { Planned } from "../planner/index.ts";
import { type MachineSteps, stepsFor } from "../planner/machine-steps.ts";
import { inBatches } from "../planner/roll.ts";
import type { ObjectReference, Step } from "../step.ts";
import { DNS_OBJECTS, PROXY_OBJECTS, RETIRED_OBJECTS } from "./kubeadm-objects.ts";

const LOOPS = ["kube-controller-manager", "kube-scheduler"] as const;

/**
 * The takeover backwards: what calls 127.0.0.1 goes before the API servers whose certificates allow that. Whatever
 * replaces pods goes before any wait for one, since it may be the reason for the undo.
 */
export function planGiveBack(desired: Desired, observed: Observed): Planned {
  const graph = new Graph();
  const all = stepsFor(graph, desired, observed, desired.machines);
  const claimed = all.filter(({ diff }) => diff.facts.record);
  if (claimed.length === 0) return { steps: [], later: [] };
  const servers = claimed.filter(({ role }) => role !== "worker");
  if (!observed.api) {
    const kubelets = servers.flatMap((machine) => giveBack(machine, ["kubelet"], [], undefined));
    const members = [...kubelets, ...servers.flatMap((machine) => giveBack(machine, ["etcd"], kubelets, undefined))];
    for (const machine of servers) giveBack(machine, ["kube-apiserver"], members, undefined);
    if (graph.steps.length === 0) {
      throw new BootkeelError("api.unreachable", "no API server is ready", {
        fix: "The control plane runs as kubeadm set it up. Once it answers, run `bootkeel adopt --undo` again.",
      });
    }
    return { steps: graph.steps, later: ["the rest of the way back, once the API answers again"] };
  }

  const putBack = (summary: string, objects: readonly ObjectReference[], holdsPods: boolean, after: After): After =>
    graph.add("put-back", {
      summary,
      after,
      disrupts: "workloads",
      action: { kind: "putBackObjects", objects, holdsPods },
    });
  const inTurn = (machines: readonly MachineSteps[], after: After, each: (one: MachineSteps, after: After) => After) =>
    inBatches(machines, desired.cluster.rollout.maxUnavailable, after, each);
  const hasProxy = !desired.cluster.network.kubeProxyReplacement;

  const stopped = claimed.filter(({ diff }) => diff.facts.running.kubelet === undefined);
  const out = servers.filter(({ name }) => !observed.api?.serving.includes(name));
  const well = notAmong(servers, out);
  let done: After = stopped.flatMap((machine) => giveBack(machine, ["kubelet"], [], "workloads"));
  for (const machine of well) done = giveBack(machine, LOOPS, done, "workloads");
  if (hasProxy) done = putBack("put kubeadm's kube-proxy back, keeping its pods", PROXY_OBJECTS, true, done);
  done = inTurn(claimed, done, (machine, after) => {
    const back = stopped.includes(machine) ? after : giveBack(machine, ["kubelet"], after, "workloads");
    const summary = "replace its kube-proxy, and remove the former rules";
    return hasProxy
      ? machine.add("proxy", { summary, after: back, disrupts: "workloads", action: { kind: "swapProxy" } })
      : back;
  });
  done = putBack("put kubeadm's CoreDNS back", DNS_OBJECTS, false, done);
  for (const machine of [...out, ...well]) {
    const disrupts = isTaken(machine, "etcd") ? "etcd" : "api";
    done = giveBack(machine, ["etcd", "kube-apiserver"], done, disrupts);
    // They become healthy only beside an API server that is.
    if (out.includes(machine)) done = giveBack(machine, LOOPS, done, "workloads");
  }
  const rest = [...(hasProxy ? PROXY_OBJECTS : []), ...RETIRED_OBJECTS];
  done = putBack("put kubeadm's configuration back", rest, false, done);
  const shared = [...PROXY_OBJECTS, ...DNS_OBJECTS].map(objectKey);
  const objects = desired.objects.filter((object) => !shared.includes(objectKey(object))).map(referenceTo);
  done = graph.add("prune", {
    summary: "delete Bootkeel's objects",
    after: done,
    action: { kind: "deleteObjects", objects },
  });
  // Last, since a machine that is still claimed is what says that there is more to undo.
  inTurn(claimed, done, (machine, after) => {
    const action = { kind: "leaveToKubeadm" } as const;
    const left = machine.add("leave", { summary: "remove Bootkeel from it", after, disrupts: "workloads", action });
    return machine.add("ready", { summary: "wait for its Node", after: left, action: { kind: "awaitNode" } });
  });
  return { steps: graph.steps, later: [] };
}

function giveBack(
  machine: MachineSteps,
  names: readonly ComponentName[],
  after: After,
  disrupts: Step["disrupts"],
): After {
  const components = names.filter((name) => isTaken(machine, name));
  if (components.length === 0) return after;
  const summary = `restart ${components.join(", ")} as kubeadm left ${components.length > 1 ? "them" : "it"}`;
  return machine.add("give-back", { summary, after, disrupts, action: { kind: "giveBack", components } });
}

/** kubeadm's process may still be running just after its unit or manifest was replaced. */
function isTaken({ diff: { config, facts } }: MachineSteps, name: ComponentName): boolean {
  const definition = componentOf(config, name)?.files.at(-1)?.path;
  if (definition === undefined) return false;
  return facts.running[name] !== KUBEADM_REVISION || facts.kubeadm?.changed.includes(definition) === true;
}
