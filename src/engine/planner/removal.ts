import type { Machine } from "../../config/machine.ts";
import { memberOf, objectKey, referenceTo } from "../desired.ts";
import { factsOf, type ObservedMember } from "../observed.ts";
import type { Step } from "../step.ts";
import type { After, Graph } from "./graph.ts";
import { INVENTORY_KEY } from "./objects.ts";
import type { Planning } from "./planning.ts";
import { AWAIT_EVICTED, disruptionOf, inBatches } from "./roll.ts";

export function removeDeadMembers(graph: Graph, dead: readonly ObservedMember[], after: After): After {
  return dead.reduce<After>(
    (done, { name, peerURL }) =>
      graph.add("remove-dead-member", {
        summary: `remove the dead etcd member ${name || peerURL}`,
        after: done,
        disrupts: "etcd",
        action: { kind: "removeMember", peerURL },
      }),
    after,
  );
}

/** The inventory goes last, since the machines' pods need their routes until they are drained. */
export function removeMachines(planning: Planning, after: After): After {
  const { graph, desired, scope } = planning;
  const { leaving, cluster } = desired;
  if (leaving.length === 0) return after;
  const remove = (machine: Machine, before: After): After => removeMachine(planning, machine, before);
  const removed = inBatches(leaving, cluster.rollout.maxUnavailable, after, remove);
  const objects = desired.objects.filter((object) => objectKey(object) === INVENTORY_KEY).map(referenceTo);
  return graph.add("inventory", {
    summary: `take ${leaving.map(({ name }) => name).join(", ")} out of the inventory`,
    after: removed,
    action: { kind: "applyObjects", objects, keep: [], ...(scope.only && { inventoryFor: scope.only }) },
  });
}

/** Drain, stop serving, leave etcd, wipe, and only then delete the Node, which a running kubelet would make again. */
function removeMachine({ graph, desired, observed, membership }: Planning, machine: Machine, after: After): After {
  let done = after;
  const add = (name: string, step: Omit<Step, "id" | "machine" | "after">): void => {
    done = graph.add(name, { ...step, after: done, machine: machine.name });
  };
  const facts = factsOf(observed, machine.name);
  const member = memberOf(observed.members, machine);
  const disrupts = disruptionOf(machine);
  if (facts?.running.kubelet !== undefined) {
    add("drain", { summary: "drain it", disrupts, action: { kind: "drain" } });
    add("evicted", { summary: AWAIT_EVICTED, action: { kind: "awaitEvicted" } });
    // An API server whose etcd member is taken from under it fails requests until the balancers notice.
    if (facts.running["kube-apiserver"] !== undefined) {
      add("stop-serving", { summary: "stop its API server", disrupts, action: { kind: "stopServing" } });
    }
  }
  if (member && !membership.dead.includes(member)) {
    const action = { kind: "removeMember", peerURL: member.peerURL } as const;
    add("remove-member", { summary: "remove its etcd member", disrupts: "etcd", action });
  }
  const [answering, silent] = desired.ownsMachines
    ? ["delete it and its disk", "delete it and its disk, undrained: it does not answer"]
    : ["remove Kubernetes and its data from it", "forget it: it does not answer"];
  add("remove", {
    summary: facts ? answering : silent,
    disrupts: "workloads",
    action: { kind: "removeMachine", reachable: facts !== undefined },
  });
  add("delete-node", { summary: "delete its Node", action: { kind: "deleteNode" } });
  return done;
}
