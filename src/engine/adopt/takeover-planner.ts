import { BootkeelError } from "../../base/errors.ts";
import { namesOf } from "../../base/named.ts";
import { etcdMachinesOf } from "../../config/machine.ts";
import { type Desired, digestOf, objectKey, peerURLOf } from "../desired.ts";
import { factsOf, type Observed } from "../observed.ts";
import { awaitApiServer, startFoundation } from "../planner/bring-up.ts";
import { type After, Graph } from "../planner/graph.ts";
import type { Planned } from "../planner/index.ts";
import { type MachineSteps, stepsFor } from "../planner/machine-steps.ts";
import { applyObjects, shapeNodes } from "../planner/objects.ts";
import { inBatches, rollControlPlane } from "../planner/roll.ts";
import type { Difference, Step } from "../step.ts";
import { DNS_OBJECTS, PROXY_OBJECTS, RENEWAL_BINDING, RETIRED_OBJECTS } from "./kubeadm-objects.ts";

const LOOPS = ["kube-controller-manager", "kube-scheduler"] as const;
const NODE_PARTS = ["host", "kubelet", "balancer", "agent"] as const;

/**
 * Brings each machine from kubeadm's configuration to Bootkeel's. Every API server goes before any kubelet, agent or
 * kube-proxy, because those call through the balancer, and kubeadm's certificates do not name its address.
 */
export function planTakeover(desired: Desired, observed: Observed): Planned {
  const graph = new Graph();
  const machines = stepsFor(graph, desired, observed, desired.machines);
  const servers = machines.filter(({ role }) => role !== "worker");
  const isBegun = machines.some(({ diff }) => diff.facts.record);
  if (!observed.api) return revive(graph, servers, isBegun);
  refuseOtherMembers(desired, observed);

  const { serving } = observed.api;
  const backedUp = isBegun
    ? []
    : graph.add("backup", { summary: "make a backup", after: [], action: { kind: "backUp" } });
  const claimed = new Map(machines.map((machine) => [machine, claim(machine, backedUp)]));
  const prepared = machines.flatMap((machine) => {
    const started = startFoundation(machine, machine.prepare(claimed.get(machine) ?? []));
    const up = machine.awaitStarted("await-balancer", ["balancer"], started);
    return awaitApiServer(machine, serving.includes(machine.name), up);
  });
  const replaced = [...PROXY_OBJECTS, ...DNS_OBJECTS].map(objectKey);
  const added = { ...desired, objects: desired.objects.filter((object) => !replaced.includes(objectKey(object))) };
  const planning = { graph, desired: added, observed, scope: {}, machines };
  const allClaimed = [...claimed.values()].flat();
  let done: After = [...prepared, ...applyObjects(planning, allClaimed), ...shapeNodes(planning, allClaimed)];
  done = graph.add("retire", {
    summary: "delete kubeadm's configuration and join tokens, so that kubeadm can change nothing",
    after: done,
    action: { kind: "retireKubeadm" },
    differences: RETIRED_OBJECTS.map((object) => ({ subject: objectKey(object), change: "remove" })),
  });
  done = rollControlPlane(servers, serving, done);
  const controlled = done;
  done = machines.flatMap((machine) =>
    machine.awaitStarted("await-loops", [...LOOPS, "agent"], machine.start("loops", [...LOOPS, "agent"], controlled)),
  );
  done = graph.add("renewals", {
    summary: "leave it to the agents to approve kubelets' certificates",
    after: done,
    action: { kind: "deleteObjects", objects: [RENEWAL_BINDING] },
  });

  const take = (name: string, summary: string, objects: typeof PROXY_OBJECTS, after: After): After =>
    graph.add(name, {
      summary,
      after,
      disrupts: "workloads",
      action: { kind: "takeObjects", objects },
      differences: objects.map((object) => ({ subject: objectKey(object), change: "change" })),
    });
  const hasProxy = !desired.cluster.network.kubeProxyReplacement;
  if (hasProxy) done = take("proxy-objects", "take over kube-proxy's DaemonSet, keeping its pods", PROXY_OBJECTS, done);
  done = inBatches(machines, desired.cluster.rollout.maxUnavailable, done, (machine, after) =>
    machine.closeHooks(takeNode(machine, hasProxy, after)),
  );
  done = take("dns", "take over CoreDNS", DNS_OBJECTS, done);
  const action = { kind: "awaitCluster", names: namesOf(machines) } as const;
  graph.add("cluster", { summary: "wait until Nodes are Ready", after: done, action });
  return { steps: graph.steps.map((step) => withKubeadmFiles(step, desired, observed)), later: [] };
}

function claim(machine: MachineSteps, after: After): After {
  if (machine.diff.facts.record) return machine.record();
  const summary = "claim it for this cluster, and keep a copy of kubeadm's files";
  return machine.add("record", { summary, after, action: { kind: "claimFromKubeadm" } });
}

/** The kubelet keeps its version, so its pods need no drain and their containers run on. */
function takeNode(machine: MachineSteps, hasProxy: boolean, after: After): After {
  const rolled = machine.roll("roll-node", NODE_PARTS, after, "workloads");
  const ready = machine.add("ready", { summary: "wait for its Node", after: rolled, action: { kind: "awaitNode" } });
  if (!hasProxy) return ready;
  const summary = "replace its kube-proxy, and remove the former rules";
  return machine.add("proxy", { summary, after: ready, disrupts: "workloads", action: { kind: "takeProxy" } });
}

/** A takeover that was cut short may have left the only API server down. */
function revive(graph: Graph, servers: readonly MachineSteps[], isBegun: boolean): Planned {
  if (!isBegun || servers.some(({ diff }) => !diff.facts.record)) {
    throw new BootkeelError("api.unreachable", "no API server is ready", {
      fix: "Only a cluster that works is taken over. Bring its control plane back first.",
    });
  }
  const members = servers.flatMap((machine) =>
    machine.roll("roll-etcd", ["etcd"], startFoundation(machine, machine.prepare([])), undefined),
  );
  for (const machine of servers.filter(({ role }) => role === "control-plane")) {
    machine.awaitHealthy("api", ["kube-apiserver"], machine.roll("roll-api", ["kube-apiserver"], members, undefined));
  }
  return { steps: graph.steps, later: ["the rest of the takeover, once the API answers again"] };
}

/** The ordinary plan would put a new member in the place of one that it does not know. */
function refuseOtherMembers({ cluster, machines }: Desired, { members = [] }: Observed): void {
  const expected = etcdMachinesOf(cluster, machines).map(peerURLOf).sort();
  const found = members.map(({ peerURL, learner }) => `${peerURL}${learner ? " (a learner)" : ""}`).sort();
  if (expected.join() === found.join()) return;
  throw new BootkeelError("adopt.changed", "etcd's members are not the file's machines", {
    evidence: [`etcd has ${found.join(", ") || "no member that answers"}`, `the file has ${expected.join(", ")}`],
    fix: "Bring etcd and the file into agreement, and apply again.",
  });
}

/** A machine that is not claimed reports no file as Bootkeel's. kubeadm's kubeconfigs hold keys, which Bootkeel's do not. */
function withKubeadmFiles(step: Step, { configs }: Desired, observed: Observed): Step {
  const present = (step.machine && factsOf(observed, step.machine)?.kubeadm?.files) || {};
  const own = configs.find(({ machine }) => machine.name === step.machine)?.components.flatMap(({ files }) => files);
  const corrected = (difference: Difference): Difference | [] => {
    const { subject } = difference;
    if (!Object.hasOwn(present, subject)) return difference;
    if (own?.some((file) => file.path === subject && digestOf(file) === present[subject])) return [];
    return { ...difference, change: "change", ...(subject.endsWith(".conf") && { secret: true }) };
  };
  return step.differences ? { ...step, differences: step.differences.flatMap(corrected) } : step;
}
