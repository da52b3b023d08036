import { BootkeelError } from "../../base/errors.ts";
import { notAmong } from "../../base/named.ts";
import { isCordonedFor } from "../../kube/drain/cordon.ts";
import { isReady } from "../../kube/types.ts";
import { HOSTABLE, type Hostable, staticPaths } from "../../render/self-hosting/names.ts";
import { AddonSteps, importAddonImages } from "../addons/planner.ts";
import { componentOf, type Desired } from "../desired.ts";
import { mendEtcd } from "../etcd/upkeep-planner.ts";
import { cacheArtifacts } from "../join/planner.ts";
import { factsOf, type MachineFacts, type Observed } from "../observed.ts";
import { fileAt, isTakenOver } from "../self-hosting/facts.ts";
import type { Step } from "../step.ts";
import { awaitApiServer, FOUNDATION, joinEtcd, startControlLoops, startFoundation, startWorker } from "./bring-up.ts";
import { type After, Graph } from "./graph.ts";
import type { Premise } from "./machine-diff.ts";
import { type MachineSteps, stepsFor } from "./machine-steps.ts";
import { type Membership, planMembership } from "./membership.ts";
import { applyObjects, pruneObjects, shapeNodes } from "./objects.ts";
import type { Planning, Scope } from "./planning.ts";
import { removeDeadMembers, removeMachines } from "./removal.ts";
import { bringBack, leftCordoned, liftCordon, restartEverything, rollControlPlane, rollNodes } from "./roll.ts";
import { keepingVipPeers, tellVipPeers } from "./vip.ts";

export interface Planned {
  readonly steps: readonly Step[];
  /** Work that can be planned only once these steps are done. */
  readonly later: readonly string[];
}

/** The steps that take a cluster from what was observed to what is desired: install, scale, change and repair alike. */
export function planSteps(desired: Desired, observed: Observed, scope: Scope = {}): Planned {
  const graph = new Graph();
  const membership = planMembership(desired, observed, scope.only);
  const inScope = notAmong(desired.machines, membership.waiting).filter(({ name }) => (scope.only ?? name) === name);
  const premise = (name: string, facts: MachineFacts): Premise => premiseFor(name, facts, observed, membership);
  const machines = stepsFor(graph, desired, observed, inScope, premise);
  const ready = new Map(
    machines.map((machine) => [
      machine,
      importAddonImages(desired, machine, machine.prepare(machine.record(), scope.prepareOnly)),
    ]),
  );
  for (const [machine, after] of ready) cacheArtifacts(desired, machine, after);
  const prepared = (machine: MachineSteps): After => ready.get(machine) ?? [];
  const planning = { graph, desired, observed, scope, membership, machines, prepared };

  if (scope.prepareOnly) {
    for (const machine of machines) machine.closeHooks(prepared(machine));
    return { steps: graph.steps, later: [] };
  }
  // A first install that failed on a bad setting is mended in the same way, once the file has been corrected.
  const broken = desired.installed !== undefined || machines.some((each) => each.restarts(["etcd", "kube-apiserver"]));
  const later = mendEtcd(planning) ?? (broken && !observed.api ? revive(planning) : converge(planning));
  return { steps: graph.steps, later };
}

function premiseFor(name: string, facts: MachineFacts, { api }: Observed, { joins, founders }: Membership): Premise {
  // Self-hosted pods end with the unpivot where they do not serve, or have no static pod to take their place.
  const ends = (pod: Hostable): boolean => !api?.serving.includes(name) || !fileAt(facts, staticPaths(pod).manifest);
  const stopped = HOSTABLE.filter((pod) => isTakenOver(facts, pod) && ends(pod));
  const join = joins.find(({ machine }) => machine.name === name);
  const bootstrap = founders[name] ?? join?.bootstrap;
  if (!bootstrap) return { stopped };
  // A member that is about to be founded or added is not running yet, whatever is left of an earlier attempt.
  return { bootstrap, stopped: [...stopped, "etcd"], removed: join?.staleData ? ["etcd"] : [] };
}

/** The API of an installed cluster is down: start every controller before waiting for any, and plan the rest after. */
function revive({ desired, scope, machines, prepared }: Planning): string[] {
  const servers = machines.filter(({ role }) => role !== "worker");
  if (servers.length === 0) {
    throw new BootkeelError("api.unreachable", "no API server is ready", {
      fix: `Bring the control plane back${scope.only ? " with a plain `bootkeel apply`" : ""} first. If most of it is lost, use \`bootkeel backup restore\`.`,
    });
  }
  const started = servers.flatMap((machine) => machine.start("foundation", FOUNDATION, prepared(machine)));
  const restarted = restartEverything(servers, isUpgrade(desired), started);
  for (const machine of servers) {
    const components = (["etcd", "kube-apiserver"] as const).filter((name) => componentOf(machine.diff.config, name));
    machine.awaitHealthy("api", components, restarted);
  }
  return ["whatever else differs, once the API answers again"];
}

function converge(planning: Planning): string[] {
  const { graph, desired, observed, scope, membership, machines, prepared } = planning;
  const { api } = observed;
  const { maxUnavailable } = desired.cluster.rollout;
  const kubernetes = desired.release.kubernetes;
  const servers = machines.filter(({ role }) => role !== "worker");
  const workers = machines.filter((machine) => !servers.includes(machine));
  const upgrading = isUpgrade(desired);

  const { serving, apiUp } = bringUpServers(planning, servers);
  const addons = new AddonSteps(graph, desired, api, scope.only);
  const publish = (after: After): After => {
    const applied = applyObjects(planning, after);
    return [...applied, ...addons.applyEarly(applied), ...shapeNodes(planning, after)];
  };
  const startWorkers = (after: After): After =>
    workers.flatMap((machine) => startWorker(machine, [...prepared(machine), ...after]));
  // In an upgrade the objects hold the new kube-proxy, which like a new kubelet may not be newer than any API server.
  const published = upgrading ? apiUp : publish(apiUp);
  const awaited = [...apiUp, ...(scope.only === undefined ? [] : tellVipPeers(planning))];
  const keepingPeers = keepingVipPeers(planning);
  const up = [
    ...servers.flatMap((machine) =>
      startControlLoops(machine, [...(serving.get(machine) ?? []), ...awaited], {
        kubeletStartedEarly: !api,
        keepsVipPeers: keepingPeers.includes(machine),
      }),
    ),
    ...(upgrading ? workers.flatMap(prepared) : startWorkers(apiUp)),
    ...published,
  ];

  const roll = { nodes: api?.nodes ?? [], kubernetes, maxUnavailable };
  const { fit, out } = leftCordoned(machines, roll.nodes);
  let done: After = [...up, ...fit.flatMap(liftCordon)];
  if (upgrading && observed.members && api?.version === desired.installed && scope.only === undefined) {
    done = graph.add("backup", { summary: "make a backup", after: done, action: { kind: "backUp" } });
  }
  done = rollControlPlane(servers, api?.serving ?? [], done);
  if (upgrading) {
    done = cordonAbsent(planning, done);
    done = [...publish(done), ...startWorkers(done)];
  }
  done = bringBack(out, roll, done);
  if (upgrading) done = awaitNewProxies(planning, done);
  const finished = rollNodes(notAmong(machines, out), roll, done);
  done = [...finished, ...machines.flatMap((machine) => machine.closeHooks(machine.prune(finished)))];
  if (scope.only === undefined) done = addons.awaitEarly(pruneObjects(planning, done));

  const changes = graph.steps.some(({ action }) => action.kind !== "record");
  if (machines.length > 0 && (changes || !isSettled(planning))) {
    const action = { kind: "awaitCluster", names: machines.map(({ name }) => name) } as const;
    done = graph.add("cluster", { summary: "wait until Nodes are Ready and cluster DNS answers", after: done, action });
  }
  done = removeMachines(planning, done);
  for (const machine of keepingPeers) machine.closeHooks(machine.start("vip-peers", ["keepalived"], done));
  if (!scope.withoutAddons) addons.finish(done);
  return membership.waiting.map((machine) => `join ${machine.name}, once etcd answers`);
}

/** Members that exist start together; new ones join one after another. */
function bringUpServers(
  { graph, observed, membership, prepared }: Planning,
  servers: readonly MachineSteps[],
): { serving: Map<MachineSteps, After>; apiUp: After } {
  const joining = new Map(membership.joins.map((join) => [join.machine.name, join]));
  const serves = (machine: MachineSteps): boolean => observed.api?.serving.includes(machine.name) ?? false;
  const members = servers.filter((machine) => !joining.has(machine.name));
  const etcdUp = new Map(members.map((machine) => [machine, startFoundation(machine, prepared(machine))]));
  const allEtcdUp = [...etcdUp.values()].flat();
  // Waiting for etcd first means that a fault in etcd is never reported as the API server's.
  const serving = new Map(members.map((machine) => [machine, awaitApiServer(machine, serves(machine), allEtcdUp)]));

  let voting = removeDeadMembers(graph, membership.dead, allEtcdUp);
  for (const join of membership.joins) {
    const machine = servers.find(({ name }) => name === join.machine.name);
    if (!machine) continue;
    voting = joinEtcd(machine, join, [...voting, ...prepared(machine)]);
    serving.set(machine, awaitApiServer(machine, false, machine.start("start-api", ["kube-apiserver"], voting)));
  }
  return { serving, apiUp: observed.api ? [] : [...serving.values()].flat() };
}

/** A worker that misses an upgrade lacks the new kube-proxy's image, so pods that it took might have no Services. */
function cordonAbsent({ graph, desired, observed, scope }: Planning, after: After): After {
  const isAbsent = (name: string): boolean =>
    !factsOf(observed, name) && desired.machines.some((machine) => machine.name === name);
  const nodes = observed.api?.nodes.filter(
    (node) => isAbsent(node.metadata.name) && (!node.spec?.unschedulable || isCordonedFor(node, "drain")),
  );
  if (!nodes?.length || scope.only !== undefined) return after;
  const summary = "cordon it until an apply reaches it: it misses this upgrade";
  return nodes.flatMap(({ metadata }) =>
    graph.add("cordon", { machine: metadata.name, summary, after, action: { kind: "cordon" } }),
  );
}

/** A kube-proxy that is being replaced would go on sending traffic to the pods that a drain evicts. */
function awaitNewProxies({ graph, observed, machines, scope }: Planning, after: After): After {
  const ready = new Set(observed.api?.nodes.filter(isReady).map((node) => node.metadata.name));
  const names = machines.map(({ name }) => name).filter((name) => ready.has(name));
  if (names.length === 0 || scope.only !== undefined) return after;
  const action = { kind: "awaitCluster", names } as const;
  return graph.add("proxies", { summary: "wait for the new kube-proxy and cluster DNS", after, action });
}

function isUpgrade({ installed, release }: Desired): boolean {
  return installed !== undefined && installed !== release.kubernetes;
}

/** A run that was cut short in its last wait has left nothing to change, but has not seen the cluster work. */
function isSettled({ desired, observed, machines }: Planning): boolean {
  if (desired.installed !== desired.release.kubernetes || !observed.api) return false;
  if (desired.cluster.network.provider === "none") return true;
  const ready = new Set(observed.api.nodes.filter(isReady).map((node) => node.metadata.name));
  return observed.api.settled && machines.every((machine) => ready.has(machine.name));
}
