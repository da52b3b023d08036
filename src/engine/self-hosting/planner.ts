import type { ComponentName } from "../../render/machine-config.ts";
import { CHECKPOINTS_README, HOSTABLE, HOSTED_LABEL } from "../../render/self-hosting/names.ts";
import { restartedBy, traitsOf } from "../actions/traits.ts";
import { type Desired, objectKey } from "../desired.ts";
import type { Observed } from "../observed.ts";
import { type After, Graph } from "../planner/graph.ts";
import type { Planned } from "../planner/index.ts";
import type { Scope } from "../planner/planning.ts";
import type { Step } from "../step.ts";
import { type SelfHosting, selfHostingOf } from "./facts.ts";

/** A change to one of these restarts a part of the control plane. */
const CONTROL_PLANE: readonly ComponentName[] = ["etcd", ...HOSTABLE];

/**
 * A control plane is never changed through itself. `planned` has only steps for static pods; a controller
 * whose control plane it touches goes back to those first, and is handed to the DaemonSets again at the end. So both
 * modes have the same gates and the same way back. `pivots` is false where another plan follows this one.
 */
export function withPivot(
  desired: Desired,
  observed: Observed,
  planned: Planned,
  scope: Scope & { readonly pivots: boolean },
): Planned {
  if (scope.prepareOnly) return planned;
  const { only } = scope;
  const wanted = desired.cluster.controlPlane.mode === "selfHosted";
  const outdated = desired.objects.some(
    (object) => object.metadata.labels?.[HOSTED_LABEL] && observed.api?.differing[objectKey(object)],
  );
  const mine = selfHostingOf(desired, observed).filter(({ name }) => (only ?? name) === name);
  const touched = (name: string): boolean => planned.steps.some((step) => step.machine === name && touches(step));
  const returning = mine.filter(
    ({ name, state }) =>
      state === "mixed" || (state === "hosted" && (!wanted || touched(name) || (outdated && only === undefined))),
  );

  let steps = withUnpivot(planned.steps, returning, !observed.api);
  if (!wanted) return { ...planned, steps: withCheckpointsDropped(steps) };
  const apiIsUp = observed.api !== undefined || steps.some(({ action }) => action.kind === "applyObjects");
  if (scope.pivots && apiIsUp && planned.later.length === 0 && !(outdated && only !== undefined)) {
    const staying = mine.filter(({ name }) => !desired.leaving.some((machine) => machine.name === name));
    const names = staying.filter((each) => each.state === "static" || returning.includes(each)).map(({ name }) => name);
    steps = [...steps, ...pivot(desired, names, endsOf(steps))];
  }
  return { ...planned, steps };
}

function touches({ action }: Step): boolean {
  const restarted = restartedBy(action);
  return restarted === "all" || restarted.some((name) => CONTROL_PLANE.includes(name));
}

/** As late as can be: after all that prepares, and before the first change to a control plane or to the DaemonSets. */
function withUnpivot(steps: readonly Step[], returning: readonly SelfHosting[], withoutApi: boolean): readonly Step[] {
  if (returning.length === 0) return steps;
  const late = new Set<string>();
  for (const step of steps) {
    const { action, machine, after } = step;
    const changes = touches(step) && returning.some(({ name }) => name === machine);
    if (changes || traitsOf(action).systemWorkloads || after.some((id) => late.has(id))) late.add(step.id);
  }
  const early = steps.filter(({ id }) => !late.has(id));
  const graph = new Graph();
  // Those that are down go first, since the others' pods can leave only while the API answers.
  const inOrder = [...returning.filter((each) => !each.canOverlap), ...returning.filter((each) => each.canOverlap)];
  const done = inOrder.reduce<After>(
    (after, { name, canOverlap }) =>
      graph.add("unhost", {
        machine: name,
        summary: canOverlap
          ? "move its control plane to static pods"
          : "stop what is left of its self-hosted control plane, and go back to static pods",
        after,
        disrupts: "workloads",
        action: { kind: "unhost", gently: canOverlap, withoutApi },
      }),
    endsOf(early),
  );
  const rest = steps.filter(({ id }) => late.has(id));
  return [...early, ...graph.steps, ...rest.map((step) => ({ ...step, after: [...step.after, ...done] }))];
}

/** No static pod ends anywhere until the new pods serve everywhere. */
function pivot({ cluster }: Desired, names: readonly string[], after: After): readonly Step[] {
  const graph = new Graph();
  let done: After = names.flatMap((machine) => {
    const summary = "start the self-hosted control plane beside its static pods";
    const started = graph.add("host", { machine, summary, after, action: { kind: "host" } });
    const wait = "wait until the new pods serve and have checkpoints";
    return graph.add("hosted", { machine, summary: wait, after: started, action: { kind: "awaitHosted" } });
  });
  const required = cluster.controlPlane.requiredPods ?? [];
  if (names.length > 0 && required.length > 0) {
    const summary = `wait for ${required.join(", ")}`;
    done = graph.add("required", { summary, after: done, action: { kind: "awaitRequiredPods" } });
  }
  for (const machine of names) {
    const summary = "remove its static control plane";
    done = graph.add("park", { machine, summary, after: done, disrupts: "workloads", action: { kind: "park" } });
  }
  return graph.steps;
}

/** By the time that a machine is tidied, its agent has no checkpointer that could make more. */
function withCheckpointsDropped(steps: readonly Step[]): readonly Step[] {
  return steps.flatMap((step): Step[] => {
    const { action, machine, after } = step;
    if (action.kind !== "tidy" || !action.files.includes(CHECKPOINTS_README)) return [step];
    const id = `checkpoints:${machine}`;
    const drop: Step = { id, machine, summary: "remove its checkpoints", after, action: { kind: "dropCheckpoints" } };
    return [drop, { ...step, after: [id] }];
  });
}

function endsOf(steps: readonly Step[]): After {
  const followed = new Set(steps.flatMap(({ after }) => after));
  return steps.map(({ id }) => id).filter((id) => !followed.has(id));
}
