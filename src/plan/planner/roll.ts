import type { Machine } from "../../config/machine.ts";
import { isCordonedByUs } from "../../kube/drain.ts";
import type { Node } from "../../kube/types.ts";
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

/** Splits machines into the groups that may be out at once: the control plane singly, workers by `maxUnavailable`. */
export function batchesOf<M>(machines: readonly M[], isWorker: (machine: M) => boolean, size: number): M[][] {
  const batches = machines.filter((machine) => !isWorker(machine)).map((machine) => [machine]);
  const workers = machines.filter(isWorker);
  for (let first = 0; first < workers.length; first += size) batches.push(workers.slice(first, first + size));
  return batches;
}

/** Kubelets come after every API server, because a kubelet may not be newer than any that it could reach. */
export function rollNodes(
  machines: readonly MachineSteps[],
  cluster: { readonly nodes: readonly Node[]; readonly kubernetes: string; readonly maxUnavailable: number },
  after: After,
): After {
  const { kubernetes } = cluster;
  const nodes = new Map(cluster.nodes.map((node) => [node.metadata.name, node]));
  const cordoned = (machine: MachineSteps): boolean => {
    const node = nodes.get(machine.name);
    return node !== undefined && isCordonedByUs(node);
  };
  // Those that a run left cordoned come first, so that no more than allowed are ever out.
  const pending = [...machines.filter(cordoned), ...machines.filter((m) => !cordoned(m) && m.restarts(NODE_PARTS))];
  let done = after;
  for (const batch of [
    ...pending.filter(cordoned).map((machine) => [machine]),
    ...batchesOf(
      pending.filter((machine) => !cordoned(machine)),
      (machine) => machine.diff.config.machine.role === "worker",
      cluster.maxUnavailable,
    ),
  ]) {
    done = batch.flatMap((machine) => {
      const version = nodes.get(machine.name)?.status?.nodeInfo?.kubeletVersion;
      // Kubernetes does not support a new minor version of the kubelet under running pods.
      const newKubelet = machine.restarts(["kubelet"]) && !!version && !new RegExp(`^v${kubernetes}\\b`).test(version);
      const drains = newKubelet && minorsBetween(version, kubernetes) !== 0 && canDrain(cluster.nodes);
      return rollNode(machine, { drains, uncordons: drains || cordoned(machine), newKubelet, kubernetes }, done);
    });
  }
  return done;
}

/** The pods of a cluster's only Node have nowhere to go, and their disruption budgets would never let them. */
export function canDrain(nodes: readonly Node[]): boolean {
  return nodes.length > 1;
}

function rollNode(
  machine: MachineSteps,
  how: { drains: boolean; uncordons: boolean; newKubelet: boolean; kubernetes: string },
  after: After,
): After {
  // The machine's static pods restart under a kubelet of another version.
  const disrupts = how.newKubelet ? disruptionOf(machine.diff.config.machine) : "workloads";
  let done = after;
  if (how.drains) {
    const summary = "drain it: the kubelet moves to another minor version";
    done = machine.add("drain", { summary, after: done, disrupts, action: { kind: "drain" } });
  }
  done = machine.roll("roll-node", NODE_PARTS, done, disrupts, how.newKubelet);
  const action = { kind: "awaitNode", kubernetes: how.kubernetes } as const;
  done = machine.add("ready", { summary: "wait for its Node", after: done, action });
  done = machine.closeHooks(done);
  if (!how.uncordons) return done;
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
  const runtime = each(
    "roll-runtime",
    ["host", "containerd", ...(upgrading ? [] : ["kubelet" as const]), "balancer"],
    after,
  );
  const api = each("roll-api", ["kube-apiserver"], each("roll-etcd", ["etcd"], runtime));
  return each("roll-loops", ["kube-controller-manager", "kube-scheduler", "keepalived", "agent", "operator"], api);
}

/** For steps that take a whole machine out. Its drain is gated too, so that a refusal leaves it untouched. */
export function disruptionOf({ role }: Machine): Step["disrupts"] {
  return role === "worker" ? "workloads" : "etcd";
}
