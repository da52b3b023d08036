import { sha256 } from "../../base/digest.ts";
import { BadInput, BootkeelError } from "../../base/errors.ts";
import { namesOf } from "../../base/named.ts";
import type { Machine } from "../../config/machine.ts";
import { Graph } from "../../engine/planner/graph.ts";
import { refuseExampleRange } from "../../platforms/cloud/describe.ts";
import { guarded, lostIn, shrinkingGroups } from "../../platforms/cloud/guard.ts";
import { type Change, INFRASTRUCTURE_STEP } from "../../platforms/cloud/infrastructure.ts";
import { BASTION } from "../../platforms/cloud/model.ts";
import { isMachine } from "../../platforms/cloud/resources.ts";
import { refuseKeyless } from "../../platforms/cloud/user-data.ts";
import { type Absence, type Platform, surveyOf } from "../../platforms/platform.ts";
import { throwAll } from "../session/guards.ts";
import { type Intent, reachOf } from "../session/intent.ts";
import { makePlanWithoutKey, type Round } from "../session/make-plan.ts";
import { cloudActions } from "./actions.ts";
import {
  desiredGroups,
  desiredInstances,
  groupChanges,
  type InstanceChanges,
  instanceChanges,
  modelWith,
  narrowed,
  refuseMove,
  toRemake,
} from "./desired.ts";
import { differencesOf } from "./differences.ts";
import { type CloudSession, refreshed } from "./session.ts";
import { followedBy, type PoolChanges, withPools, withProviderIds } from "./steps.ts";
import { isShutOut, planWayIn } from "./way-in.ts";

export interface Proposal extends Round {
  /** Absent where OpenTofu is the user's own pipeline's to run. */
  readonly change?: Change;
  /** Why its steps must not begin. Its warnings say so too. */
  readonly refusal?: BootkeelError;
}

/** Plans the infrastructure, the machines and the pools as one. It changes nothing, and needs no key. */
export async function propose(session: CloudSession, intent: Intent, mayGetIn = true): Promise<Proposal> {
  const { infrastructure, state, releases, task } = session;
  const { only, prepareOnly } = reachOf(intent);
  const recorded = namesOf(state.record.machines);
  // Machines that have yet to be made count as blank, so their steps can be shown. A restore waits for all.
  const absence = ({ name }: Machine): Absence =>
    intent.kind === "restore" ? "stopped" : state.record.installed && recorded.includes(name) ? undefined : "missing";
  if (infrastructure.pipeline) {
    requireOutputs(session, only);
    return preview(refreshed(session), intent, absence);
  }
  refuseExampleRange(infrastructure.setting);
  await refuseKeyless(infrastructure.setting, session.machines);
  const made = intent.kind === "add" ? infrastructure.requireModel() : infrastructure.model;
  if (recorded.length > 0 && !infrastructure.outputs)
    await infrastructure.recallOutputs(await modelWith(session), task);
  // An interrupted run had drained these, and begun to delete them. They count as gone.
  const leaving = (intent.kind !== "restore" && infrastructure.progress.leaving) || [];
  const halfGone = recorded.filter((name) => leaving.some((address) => isMachine(address, name)));
  const desired = (await desiredInstances(session)).filter(({ name }) =>
    recorded.includes(name) ? !halfGone.includes(name) : (only ?? name) === name,
  );
  const named = instanceChanges(made?.instances ?? [], desired, recorded);
  const { kubernetes } = await releases.resolve(undefined, task);
  // With no record of the groups, those that exist are taken to be those of the file. Only a restore starts from nothing.
  const forgotten = !made && state.record.installed !== undefined && intent.kind === "apply";
  if (forgotten) state.requireUnlocked();
  const asked = desiredGroups(session, state.pki, kubernetes, forgotten);
  const present = made?.groups ?? (forgotten ? asked : []);
  const isNarrow = Boolean(intent.kind !== "apply" || only || prepareOnly);
  const groups = groupChanges(present, isNarrow ? present : asked);
  const whole = await modelWith(session, { instances: named.instances, groups: groups.kept });
  if (made && recorded.length > 0) refuseMove(session, made, whole);

  let round: Round;
  try {
    round = await preview(refreshed(session, [...present, ...groups.coming]), intent, absence);
  } catch (error) {
    if (!mayGetIn || !made || isNarrow || !isShutOut(error)) throw error;
    const change = await planWayIn(session, { was: made, whole, error });
    const { plan, ...shutOut } = await preview(refreshed(session), intent, () => "stopped");
    const warnings = ["No control-plane node answers, so only the way in is brought to the file for now."];
    const rest = {
      ...plan,
      steps: [],
      later: ["plan the rest, once a control-plane node answers"],
      removes: [],
      warnings,
    };
    return withInfrastructure(session, { ...shutOut, plan: rest, preview: "way in" }, change);
  }
  const model = made && isNarrow ? narrowed(made, whole, only) : whole;
  const planned = await infrastructure.plan(model, task, toRemake(infrastructure, model, recorded));
  // A restore is meant to bring back machines that are gone.
  const gone = intent.kind === "restore" ? lostIn(planned, recorded) : [];
  const holders = recorded.filter(
    (name) => !gone.includes(name) && (!made || model.instances.some((is) => is.name === name)),
  );
  // Those that were made from here and never joined hold nothing.
  const known = [...namesOf(made?.instances ?? []), ...infrastructure.instanceNames];
  const mayGo = { machines: known.filter((name) => !recorded.includes(name)), sizes: !isNarrow };
  const change = await guarded(infrastructure, planned, holders, task, mayGo);
  const provisioned = withInfrastructure(session, round, change);
  if (isNarrow) return provisioned;
  const { renewed, warnings } = sortOut(session, named, [...change.lost, ...halfGone]);
  const plan = { ...provisioned.plan, warnings: [...round.plan.warnings, ...warnings] };
  return withPools({ ...provisioned, plan }, { ...groups, shrunk: shrinkingGroups(change), renewed });
}

async function preview(session: CloudSession, intent: Intent, absence: (machine: Machine) => Absence): Promise<Round> {
  const platform: Platform = { ...session.platform, survey: (machines) => surveyOf(machines, absence) };
  const { plan, ...planned } = await makePlanWithoutKey({ ...session, platform }, intent);
  const steps = plan.steps.map((step) =>
    step.action.kind === "startMachines"
      ? { ...step, summary: `wait for ${step.action.names.join(", ")} to boot` }
      : step,
  );
  return withProviderIds({ ...planned, plan: { ...plan, steps }, session, intent, preview: "whole" });
}

/** The round with OpenTofu's steps before its own. */
function withInfrastructure(session: CloudSession, round: Round, change: Change): Proposal {
  const differences = differencesOf(change);
  const graph = new Graph();
  if (differences.length > 0 || change.changesOutputs) {
    const summary = differences.length > 0 ? "run OpenTofu" : "ask the cloud for the machines' addresses";
    const after = graph.add(INFRASTRUCTURE_STEP, { summary, after: [], differences, action: { kind: "runOpenTofu" } });
    if (round.preview === "way in" || (round.plan.installed && change.remaking.includes(BASTION)))
      graph.add("way-in", {
        summary: "wait for a control-plane node to answer",
        after,
        action: { kind: "awaitController" },
      });
  }
  const fingerprint = sha256(JSON.stringify([round.plan.fingerprint, differences]));
  const first = { ...round, plan: { ...round.plan, steps: graph.steps, fingerprint } };
  return { ...followedBy(first, round.plan.steps), change, cloud: cloudActions(session, round, change) };
}

const GONE = { outdated: ["it is gone from the cloud"], atFirstBoot: false, lacksKeys: false };

/** A pool's workers are replaced. Any other machine is replaced only by name, and so is never a side effect. */
export function sortOut(
  { machines, loaded }: CloudSession,
  { drifts }: InstanceChanges,
  lost: readonly string[],
): Pick<PoolChanges, "renewed"> & { warnings: string[] } {
  const renewed = new Map<string, readonly string[]>();
  const [warnings, lackingKeys, errors]: [string[], string[], BootkeelError[]] = [[], [], []];
  for (const { name, role, pool } of machines) {
    const { outdated: evidence = [], atFirstBoot, lacksKeys } = (lost.includes(name) ? GONE : drifts.get(name)) ?? {};
    const command = `\`bootkeel machine replace ${name}\``;
    if (evidence.length === 0) {
      // A new key is no reason to replace a machine.
      if (lacksKeys) lackingKeys.push(name);
    } else if (pool && role === "worker") renewed.set(name, evidence);
    else if (atFirstBoot)
      warnings.push(`${name} stays as it first booted until ${command}, although ${evidence.join(" and ")}.`);
    else {
      const message = `${name} needs a new instance, and would lose its disk`;
      const fix = `Nothing was changed. ${command} takes it out of the cluster and makes a new one; or put the file back.`;
      const where = loaded.locate(pool ? ["pools"] : ["machines", namesOf(loaded.cluster.machines).indexOf(name)]);
      errors.push(new BadInput("cloud.would-replace", message, { where, evidence, fix }));
    }
  }
  throwAll("cloud.would-replace", "machines would lose their disks", errors);
  if (lackingKeys.length > 0) {
    warnings.push(`A key in the file does not open ${lackingKeys.join(", ")} until \`bootkeel machine replace\`.`);
  }
  return { renewed, warnings };
}

function requireOutputs({ infrastructure, machines }: CloudSession, only?: string): void {
  const missing = namesOf(machines).filter(
    (name) => (only ?? name) === name && !infrastructure.outputs?.instances[name],
  );
  if (missing.length === 0) return;
  throw new BootkeelError("cloud.not-made", `the outputs have no instance for ${missing.join(", ")}`, {
    where: infrastructure.pipeline,
    fix: "Run `bootkeel render --out DIR`, apply DIR/infra in your pipeline, and save `tofu output -json` as this file.",
  });
}
