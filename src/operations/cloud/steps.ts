import { sha256 } from "../../base/digest.ts";
import type { BootkeelError } from "../../base/errors.ts";
import { cloudOf } from "../../config/cloud.ts";
import { factsOf } from "../../engine/observed.ts";
import { type After, Graph } from "../../engine/planner/graph.ts";
import { withInterruptions } from "../../engine/planner/interruptions.ts";
import { AWAIT_EVICTED, inBatches } from "../../engine/planner/roll.ts";
import { forecastTrouble } from "../../engine/preflight/forecast.ts";
import type { Step } from "../../engine/step.ts";
import { isCordonedByUs } from "../../kube/drain.ts";
import type { Node } from "../../kube/types.ts";
import { type Group, groupName } from "../../platforms/cloud/model.ts";
import { reachOf } from "../session/intent.ts";
import type { Round } from "../session/make-plan.ts";
import { readyIn } from "./actions.ts";
import { type GroupChanges, staying } from "./desired.ts";
import { withClaims } from "./volumes.ts";
import { isOfGroup } from "./zones.ts";

export interface PoolChanges extends GroupChanges {
  readonly shrunk: readonly Group[];
  /** Pools' named machines that are to be made anew, one by one, and why. */
  readonly renewed: ReadonlyMap<string, readonly string[]>;
}

/** The round with the pools' steps at its end, and with what they would hold up or lose. */
export async function withPools(round: Round, changes: PoolChanges): Promise<Round & { refusal?: BootkeelError }> {
  const { session, desired, observed } = round;
  const steps = withInterruptions(desired, poolSteps(round, changes));
  const ahead = await forecastTrouble(session.connections, { desired, observed, steps }, session.task);
  const undrained = changes.shrunk.map(
    ({ pool }) => `The cloud chooses which instances of ${pool.name} to end, and they are not drained.`,
  );
  const { plan } = followedBy(round, steps);
  const whole = { ...plan, warnings: [...plan.warnings, ...undrained, ...ahead.warnings] };
  const checked = plan.installed ? await withClaims(session, whole, changes, [...changes.renewed.keys()]) : whole;
  return { ...round, plan: checked, refusal: ahead.refusal };
}

function poolSteps({ desired: { cluster }, observed }: Round, changes: PoolChanges): Step[] {
  const [graph, disrupts] = [new Graph(), "workloads" as const];
  const nodesOf = (group: Group): Node[] => observed.api?.nodes.filter((node) => isOfGroup(node, group)) ?? [];
  let after: After = [];
  const add = (name: string, step: Omit<Step, "id" | "after">): void => {
    after = graph.add(name, { ...step, after });
  };
  const made = changes.coming
    .map(({ pool }) => `a group of ${pool.count}${pool.max ? " or more" : ""} for ${pool.name}`)
    .join(", ");
  if (made) add("groups", { summary: `make ${made}`, action: { kind: "addGroups" } });
  for (const group of staying(changes)) {
    // A replacement that the user has called off has left them cordoned.
    for (const { metadata } of nodesOf(group).filter(isCordonedByUs))
      add("uncordon", { machine: metadata.name, summary: "let it take pods again", action: { kind: "uncordon" } });
    const { name, min, count } = group.pool;
    const least = changes.coming.includes(group) ? undefined : (min ?? count);
    const action = { kind: "awaitGroup", group: groupName(group), count: least } as const;
    if (least === undefined || readyIn(nodesOf(group), cluster) < least)
      add(`pool:${name}`, { summary: `wait for the Nodes of ${name}`, action });
  }
  for (const [machine, why] of changes.renewed) {
    const summary = `drain it and make it anew (${why.join("; ")})`;
    add("renew", { machine, summary, disrupts, action: { kind: "drain" } });
  }
  for (const each of changes.going) {
    const [group, drained] = [groupName(each), nodesOf(each).map(({ metadata }) => metadata.name)];
    // All are cordoned first, so that no pod is moved twice. The cloud ends none until the last is drained.
    add(`cordon:${group}`, { summary: `cordon the group ${group}`, disrupts, action: { kind: "cordonGroup", group } });
    const instances = drained.map((name) => ({ name, role: "worker" as const }));
    after = inBatches(instances, cluster.rollout.maxUnavailable, after, ({ name: machine }, after) => {
      const drain = graph.add("drain", { machine, summary: "drain it", after, disrupts, action: { kind: "drain" } });
      return graph.add("evicted", { machine, summary: AWAIT_EVICTED, after: drain, action: { kind: "awaitEvicted" } });
    });
    const action = { kind: "deleteGroup", group, drained } as const;
    add(`retire:${group}`, { summary: `delete the group ${group}`, disrupts, action });
  }
  return graph.steps;
}

/** The controller manager finds a named machine's instance by its Node's provider ID. */
export function withProviderIds(round: Round): Round {
  const { plan, desired, observed, intent } = round;
  if (intent.kind === "restore" && !round.preview) {
    const summary = "delete the Nodes of instances that have ended";
    return followedBy(round, [{ id: "ended-instances", summary, after: [], action: { kind: "forgetEndedInstances" } }]);
  }
  const { only, without, prepareOnly } = reachOf(intent);
  const named = observed.api?.nodes.flatMap(({ metadata, spec }) => (spec?.providerID ? metadata.name : [])) ?? [];
  const lacks = desired.machines.some(
    ({ name }) => (only ?? name) === name && factsOf(observed, name) && !named.includes(name),
  );
  const isDue = lacks && !without && !prepareOnly && intent.kind !== "maintain" && plan.later.length === 0;
  if (!isDue || !cloudOf(desired.cluster)?.controllerManager) return round;
  const action = { kind: "nameInstances" } as const;
  return followedBy(round, [{ id: "provider-ids", summary: "give Nodes their instances' IDs", after: [], action }]);
}

/** Those of `more` that wait for nothing wait for all of the round's own. */
export function followedBy(round: Round, more: readonly Step[]): Round {
  const { plan } = round;
  const awaited = new Set(plan.steps.flatMap(({ after }) => after));
  const after = plan.steps.map(({ id }) => id).filter((id) => !awaited.has(id));
  const steps = [...plan.steps, ...more.map((step) => (step.after.length > 0 ? step : { ...step, after }))];
  const fingerprint = sha256(JSON.stringify([plan.fingerprint, steps.map(({ id }) => id)]));
  return { ...round, plan: { ...plan, steps, fingerprint } };
}
