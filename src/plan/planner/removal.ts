import type { Machine } from "../../config/machine.ts";
import { peerURLOf } from "../desired.ts";
import { factsOf, type Observed, type ObservedMember } from "../observed.ts";
import type { After, Graph } from "./graph.ts";
import { batchesOf } from "./roll.ts";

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

/** Drain, leave etcd, wipe, and only then delete the Node, which a running kubelet would otherwise make again. */
export function removeMachines(
  graph: Graph,
  leaving: readonly Machine[],
  cluster: { readonly observed: Observed; readonly dead: readonly ObservedMember[]; readonly maxUnavailable: number },
  after: After,
): After {
  const { observed, dead, maxUnavailable } = cluster;
  const remove = (machine: Machine, before: After): After => {
    const add = (name: string, step: Omit<Parameters<Graph["add"]>[1], "machine">): After =>
      graph.add(name, { ...step, machine: machine.name });
    const facts = factsOf(observed, machine.name);
    const member = observed.members?.find(({ peerURL }) => peerURL === peerURLOf(machine));
    let done = before;
    if (facts?.running.kubelet !== undefined) {
      done = add("drain", { summary: "drain it", after: done, disrupts: "workloads", action: { kind: "drain" } });
    }
    if (member && !dead.includes(member)) {
      const action = { kind: "removeMember", peerURL: member.peerURL } as const;
      done = add("remove-member", { summary: "remove its etcd member", after: done, disrupts: "etcd", action });
    }
    done = add("remove", {
      summary: facts ? "remove Kubernetes and its data from it" : "forget it: it does not answer",
      after: done,
      disrupts: "workloads",
      action: { kind: "removeMachine", reachable: facts !== undefined },
    });
    return add("delete-node", { summary: "delete its Node", after: done, action: { kind: "deleteNode" } });
  };
  return batchesOf(leaving, (machine) => machine.role === "worker", maxUnavailable).reduce<After>(
    (done, batch) => batch.flatMap((machine) => remove(machine, done)),
    after,
  );
}
