import type { Plan, Step } from "../../engine/step.ts";

/** A plan as users and their programs see it. A step's `action` is internal, and changes between versions. */
export interface ShownPlan extends Omit<Plan, "steps" | "osReboots"> {
  readonly osReboots?: ShownPlan["steps"];
  readonly steps: readonly Omit<Step, "action">[];
}

export function shownPlan(plan: Plan): ShownPlan {
  return { ...plan, steps: plan.steps.map(shownStep), osReboots: plan.osReboots?.map(shownStep) };
}

export function shownStep({ action: _, ...step }: Step): Omit<Step, "action"> {
  return step;
}
