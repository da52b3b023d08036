import type { Machine } from "../../config/machine.ts";
import { isCordonedByUs, isCordonedFor } from "../../kube/drain/cordon.ts";
import { EVICTED } from "../../kube/drain/evicted.ts";
import { isReady, type Node } from "../../kube/types.ts";
import { minorsBetween } from "../../release/upgrades.ts";
import type { Step } from "../step.ts";
import type { After } from "./graph.ts";
import type { MachineSteps } from "./machine-steps.ts";

const NODE_PARTS = ["host", "containerd", "kubelet", "balancer", "agent", "operator"] as const;

/**
 * One machine after another, and on each etcd and the API server, then what depends on them. Those that are not
 * `serving` go first: the change may be their cure, and no other can be spared while they are out.
 */
export function rollControlPlane(machines: readonly MachineSteps[], serving: readonly string[], after: After): After {
  const isOut = (machine: MachineSteps): boolean => !serving.includes(machine.name);
  let done = after;
  for (const machine of [...machines.filter(isOut), ...machines.filter((each) => !isOut(each))]) {
    const begun = done;
    done = machine.restarts(["etcd"])
      ? machine.roll("roll-etcd", ["etcd", "kube-apiserver"], done, "etcd")
      : machine.roll("roll-api", ["kube-apiserver"], done, "api");
    done = machine.roll("roll-loops", ["kube-controller-manager", "kube-scheduler", "keepalived"], done, "workloads");
    if (done !== begun && !machine.restarts(NODE_PARTS)) done = machine.closeHooks(done);
  }
  return done;
}

/** Takes machines in the groups that may be out at once: the control plane singly, and then workers `size` at a time. */
export function inBatches<M extends Pick<Machine, "role">>(
  machines: readonly M[],
  size: number,
  after: After,
  each: (machine: M, after: After) => After,
): After {
  const batches = machines.filter(({ role }) => role !== "worker").map((machine) => [machine]);
  const workers = machines.filter(({ role }) => role === "worker");
  for (let first = 0; first < workers.length; first += size) batches.push(workers.slice(first, first + size));
  return batches.reduce((done, batch) => batch.flatMap((machine) => each(machine, done)), after);
}

/** What the order of the machines' turns depends on. */
export interface NodeRoll {
  readonly nodes: readonly Node[];
  readonly kubernetes: string;
  readonly maxUnavailable: number;
}

/**
 * Sorts out the machines that an earlier run left cordoned. Those that are `fit` can take pods again at once, and do,
 * since any later wait may be for a pod that has no other place. Those that are `out` need their turn first.
 */
export function leftCordoned(
  machines: readonly MachineSteps[],
  nodes: readonly Node[],
): { fit: MachineSteps[]; out: MachineSteps[] } {
  const cordoned = new Map(nodes.filter(isCordonedByUs).map((node) => [node.metadata.name, node]));
  const left = machines.filter(({ name }) => cordoned.has(name));
  const isFit = ({ name, diff }: MachineSteps): boolean => {
    const node = cordoned.get(name);
    const runs = diff.facts.running.kubelet !== undefined && !diff.facts.hookPending;
    return node !== undefined && runs && isReady(node) && !isCordonedFor(node, "missed-upgrade");
  };
  return { fit: left.filter(isFit), out: left.filter((machine) => !isFit(machine)) };
}

export function liftCordon(machine: MachineSteps): After {
  const summary = "lift the cordon that an earlier run left";
  return machine.add("lift-cordon", { summary, after: [], action: { kind: "uncordon" } });
}

/** They go before any other, so that no more than allowed are ever out. */
export function bringBack(machines: readonly MachineSteps[], cluster: NodeRoll, after: After): After {
  const back = machines.reduce((done, machine) => rollNode(machine, cluster, true, done), after);
  // Their pods may need any of them, so no wait begins until all are back.
  const hasEvicted = (machine: MachineSteps): boolean =>
    EVICTED in (nodeOf(machine, cluster)?.metadata.annotations ?? {});
  const noted = machines.filter((machine) => drains(machine, cluster) || hasEvicted(machine));
  return noted.length > 0 ? noted.flatMap((machine) => awaitEvicted(machine, back)) : back;
}

/** Kubelets come after every API server, because a kubelet may not be newer than any that it could reach. */
export function rollNodes(machines: readonly MachineSteps[], cluster: NodeRoll, after: After): After {
  const pending = machines.filter((machine) => machine.restarts(NODE_PARTS));
  return inBatches(pending, cluster.maxUnavailable, after, (machine, before) => {
    const done = rollNode(machine, cluster, false, before);
    return drains(machine, cluster) ? awaitEvicted(machine, done) : done;
  });
}

/** After the uncordon, since some of the pods may fit on no other Node. */
export function awaitEvicted(machine: MachineSteps, after: After): After {
  return machine.add("evicted", { summary: AWAIT_EVICTED, after, action: { kind: "awaitEvicted" } });
}

export const AWAIT_EVICTED = "wait until the evicted pods run again";

/** The pods of a cluster's only Node have nowhere to go, and their disruption budgets would never let them. */
export function canDrain(nodes: readonly Node[]): boolean {
  return nodes.length > 1;
}

function nodeOf({ name }: MachineSteps, { nodes }: NodeRoll): Node | undefined {
  return nodes.find(({ metadata }) => metadata.name === name);
}

/** The version of a kubelet that is about to be replaced by another. */
function outgoingKubelet(machine: MachineSteps, cluster: NodeRoll): string | undefined {
  const version = nodeOf(machine, cluster)?.status?.nodeInfo?.kubeletVersion;
  const isOld = !!version && !new RegExp(`^v${cluster.kubernetes}\\b`).test(version);
  return isOld && machine.restarts(["kubelet"]) ? version : undefined;
}

/** Kubernetes does not support a new minor version of the kubelet under running pods. */
function drains(machine: MachineSteps, cluster: NodeRoll): boolean {
  const version = outgoingKubelet(machine, cluster);
  return version !== undefined && minorsBetween(version, cluster.kubernetes) !== 0 && canDrain(cluster.nodes);
}

function rollNode(machine: MachineSteps, cluster: NodeRoll, isCordoned: boolean, after: After): After {
  const newKubelet = outgoingKubelet(machine, cluster) !== undefined;
  // The machine's static pods restart under a kubelet of another version.
  const disrupts = newKubelet ? disruptionOf(machine) : "workloads";
  let done = after;
  if (drains(machine, cluster)) {
    const summary = "drain it: the kubelet moves to another minor version";
    done = machine.add("drain", { summary, after: done, disrupts, action: { kind: "drain" } });
  }
  done = machine.roll("roll-node", NODE_PARTS, done, disrupts, newKubelet);
  const action = { kind: "awaitNode", kubernetes: cluster.kubernetes } as const;
  done = machine.add("ready", { summary: "wait for its Node", after: done, action });
  done = machine.closeHooks(done);
  if (!isCordoned && !drains(machine, cluster)) return done;
  return machine.add("uncordon", { summary: "uncordon it", after: done, action: { kind: "uncordon" } });
}

/**
 * With the API down there is no service to keep up, and no member can get well alone, so all restart together.
 * In an upgrade the kubelets wait for their drains, which need the API.
 */
export function restartEverything(machines: readonly MachineSteps[], upgrading: boolean, after: After): After {
  const each = (name: string, parts: Parameters<MachineSteps["roll"]>[1], before: After): After => [
    ...before,
    ...machines.flatMap((machine) => machine.roll(name, parts, before, undefined)),
  ];
  const kubelet = upgrading ? [] : (["kubelet"] as const);
  const runtime = each("roll-runtime", ["host", "containerd", ...kubelet, "balancer"], after);
  const api = each("roll-api", ["kube-apiserver"], each("roll-etcd", ["etcd"], runtime));
  return each("roll-loops", ["kube-controller-manager", "kube-scheduler", "keepalived", "agent", "operator"], api);
}

/** For steps that take a whole machine out. Its drain is gated too, so that a refusal leaves it untouched. */
export function disruptionOf({ role }: Pick<Machine, "role">): Step["disrupts"] {
  return role === "worker" ? "workloads" : "etcd";
}
