import type { ComponentName } from "../../render/machine-config.ts";
import { peerURLOf } from "../desired.ts";
import type { After } from "./graph.ts";
import { changesOf } from "./machine-diff.ts";
import type { MachineSteps } from "./machine-steps.ts";
import type { Join } from "./membership.ts";

/** What runs with no API, and what the API needs. */
export const FOUNDATION: readonly ComponentName[] = ["balancer", "etcd", "kube-apiserver", "kubelet"];
/** Started only once the API answers, since each would otherwise back off for longer than the API takes. */
const CONTROL_LOOPS: readonly ComponentName[] = [
  "kube-controller-manager",
  "kube-scheduler",
  "keepalived",
  "agent",
  "operator",
];
const NODE: readonly ComponentName[] = ["balancer", "kubelet", "agent"];

/** Starts etcd and the API server on a controller or an etcd machine, and waits for etcd. */
export function startFoundation(machine: MachineSteps, after: After): After {
  return machine.awaitStarted("etcd", ["etcd"], machine.start("foundation", FOUNDATION, after));
}

/** A learner serves no API server, so on a joining machine everything else waits until it votes. */
export function joinEtcd(machine: MachineSteps, join: Join, after: After): After {
  const peerURL = peerURLOf(join.machine);
  let done = after;
  if (join.staleData) {
    const { hasEtcdData, etcdDamage } = machine.diff.facts;
    const summary = hasEtcdData
      ? `set aside the data of its former etcd member${etcdDamage ? ": it is damaged" : ""}`
      : "clear the way for a new etcd member";
    done = machine.add("set-aside", { summary, after: done, disrupts: "etcd", action: { kind: "setAsideEtcdData" } });
  }
  done = machine.start("kubelet", ["balancer", "kubelet"], done);
  if (join.addLearner) {
    const action = { kind: "addLearner", peerURL } as const;
    done = machine.add("learner", { summary: "add it to etcd as a learner", after: done, action });
  }
  done = machine.start("start-etcd", ["etcd"], done);
  if (!join.promote) return machine.awaitStarted("etcd", ["etcd"], done);
  const action = { kind: "promoteLearner", peerURL } as const;
  return machine.add("promote", { summary: "give its etcd member a vote once it has caught up", after: done, action });
}

/** Also waits for one that is running but was not seen to serve, unless it is about to be restarted. */
export function awaitApiServer(machine: MachineSteps, serving: boolean, after: After): After {
  if (machine.role !== "control-plane" || serving || machine.restarts(["etcd", "kube-apiserver"])) return after;
  return machine.awaitHealthy("api", ["kube-apiserver"], after);
}

/** The rest of a controller or an etcd machine. */
export function startControlLoops(
  machine: MachineSteps,
  after: After,
  { kubeletStartedEarly, keepsVipPeers }: { readonly kubeletStartedEarly: boolean; readonly keepsVipPeers: boolean },
): After {
  const loops = CONTROL_LOOPS.filter((name) => name !== "keepalived" || !keepsVipPeers);
  const done = [...machine.start("loops", loops, after)];
  if (kubeletStartedEarly && changesOf(machine.diff, ["kubelet"], "start").length > 0) {
    const summary = "reconnect the kubelet once the API is up";
    done.push(...machine.add("reconnect", { summary, after, action: { kind: "reconnectKubelet" } }));
  }
  return machine.awaitStarted("await-loops", [...CONTROL_LOOPS, ...NODE], done);
}

export function startWorker(machine: MachineSteps, after: After): After {
  return machine.awaitStarted("await-node", NODE, machine.start("node", NODE, after));
}
