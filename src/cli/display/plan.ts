import { traitsOf } from "../../engine/actions/traits.ts";
import type { Difference, Plan, Step } from "../../engine/step.ts";
import { alone, type Fold, folded } from "./fold.ts";
import { INTERRUPTED, interruptionsOf, isBookkeeping, overview, shortened } from "./overview.ts";
import { clipped, counted, harmless, indent, listed, type Paint, wrapped } from "./style.ts";

const MARKS = { add: ["+", "green"], change: ["~", "yellow"], remove: ["-", "red"] } as const;
const MOST_LINES = 40;
/** More new files or objects than this in one step are only counted. */
const MOST_NEW = 3;

export interface Layout {
  /** Every step by itself, with the waits and each new file. */
  readonly verbose?: boolean;
  /** A terminal's width. Without it, no line is wrapped. */
  readonly columns?: number;
}

export function hasChanges(plan: Plan): boolean {
  return plan.steps.length > 0 || plan.later.length > 0;
}

/** The overview, then the steps in order, and last the warnings, which so stay on the screen. */
export function planText(plan: Plan, paint: Paint, layout: Layout = {}): string {
  const { verbose = false, columns = Number.POSITIVE_INFINITY } = layout;
  const unreachable =
    plan.unreachable.length > 0 ? [`Unreachable, and left alone: ${plan.unreachable.join(", ")}`] : [];
  const textOf = (fold: Fold): string => foldText(fold, paint, { verbose, columns: columns - 2 });
  const reboots = plan.osReboots?.map((step) => indent(textOf(alone(step))));
  const notes = [...unreachable, ...(reboots ? ["OS reboots, which the cluster does by itself:", ...reboots] : [])];
  if (!hasChanges(plan)) {
    return [`Cluster ${plan.cluster}, Kubernetes ${plan.kubernetes}: nothing to change.`, ...notes].join("\n");
  }
  const telling = plan.steps.filter((step) => !traitsOf(step.action).waits && !isBookkeeping(step));
  const folds = verbose
    ? plan.steps.map(alone)
    : folded(shortened(telling.length > 0 ? telling : plan.steps), plan.steps);
  const later = plan.later.map((work) => wrapped(`then: ${harmless(work)}`, columns - 2));
  const body = [...folds.map(textOf), ...later].join("\n");
  const warnings = plan.warnings.map((warning) =>
    wrapped(`${paint("yellow", "warning:")} ${harmless(warning)}`, columns),
  );
  const closing = [totals(plan, verbose), ...notes, ...warnings].join("\n");
  return [overview(plan, paint, columns), indent(body), closing].join("\n\n");
}

function foldText(
  { first, machines, inTurn, differences }: Fold,
  paint: Paint,
  { verbose, columns }: Required<Layout>,
): string {
  const { action } = first;
  const isRoutine = ({ subject, change, drift, lines }: Difference): boolean =>
    action.kind === "tidy" ? !action.files.includes(subject) : change === "add" && !drift && !lines?.length;
  const routine = differences.filter(isRoutine);
  const unnamed = verbose || routine.length <= (action.kind === "tidy" ? 0 : MOST_NEW) ? [] : routine;
  const noun = action.kind === "tidy" ? "item" : unnamed[0]?.subject.startsWith("/") ? "file" : "object";
  const isCounted = unnamed.length === 0 || first.summary.includes(` ${unnamed.length} `);
  const who = machines.length > 0 ? `${listed(machines)}${inTurn ? " in turn" : ""}: ` : "";
  const interrupted = interruptionsOf(first).map((what) => INTERRUPTED[what]);
  const title = [
    harmless(who + first.summary),
    ...(isCounted ? [] : [paint("dim", `(${counted(unnamed.length, noun)})`)]),
    ...(interrupted.length > 0 ? [paint("yellow", `[interrupts ${interrupted.join(", ")}]`)] : []),
  ];
  const lines = differences
    .filter((each) => !unnamed.includes(each))
    .map((each) => differenceText(each, paint, verbose ? 200 : Math.min(200, columns - 8)));
  return [wrapped(title.join(" "), columns), ...lines.map((text) => indent(text, 4))].join("\n");
}

function differenceText(
  { subject, change, drift, secret, varies, lines = [] }: Fold["differences"][number],
  paint: Paint,
  width: number,
): string {
  const [mark, colour] = MARKS[change];
  const notes = [
    ...(drift ? ["changed by hand"] : []),
    ...(secret ? ["secret, not shown"] : varies ? ["more differs by machine"] : []),
  ];
  const shown = lines
    .slice(0, MOST_LINES)
    .map((line) => paint(line.startsWith("+") ? "green" : "red", clipped(harmless(line), width)));
  if (lines.length > MOST_LINES) shown.push(`and ${lines.length - MOST_LINES} more lines; --json has all`);
  const heading = paint(colour, `${mark} ${harmless(subject)}`) + (notes.length > 0 ? ` (${notes.join("; ")})` : "");
  return [heading, ...(secret ? [] : shown).map((line) => indent(line, 4))].join("\n");
}

function totals({ steps }: Plan, verbose: boolean): string {
  const differences = steps.flatMap((step) => step.differences ?? []);
  const counts = Object.keys(MARKS).flatMap((change) => {
    const count = differences.filter((each) => each.change === change).length;
    return count > 0 ? [`${count} to ${change}`] : [];
  });
  const all = `${counted(steps.length, "step")}${verbose ? "" : " (--verbose lists all)"}.`;
  return counts.length > 0 ? `${all} Files and objects: ${counts.join(", ")}.` : all;
}

/** Graphviz's DOT: a box for each machine, and an arrow from each step to those that wait for it. */
export function planGraph(plan: Plan): string {
  const quoted = (text: string): string => JSON.stringify(harmless(text));
  const node = (step: Step): string => {
    const label = harmless(step.summary).replace(/(?=.{41})(.{1,40}) /g, "$1\n");
    return `${quoted(step.id)} [label=${quoted(label)}${interruptionsOf(step).length > 0 ? ", color=red" : ""}];`;
  };
  const machines = [...new Set(plan.steps.map(({ machine }) => machine))];
  const groups = machines.flatMap((machine) => {
    const nodes = plan.steps.filter((step) => step.machine === machine).map(node);
    if (machine === undefined) return nodes;
    const contents = [`label=${quoted(machine)};`, ...nodes].map((line) => indent(line));
    return [`subgraph ${quoted(`cluster_${machine}`)} {`, ...contents, "}"];
  });
  const edges = plan.steps.flatMap(({ id, after }) => after.map((earlier) => `${quoted(earlier)} -> ${quoted(id)};`));
  return `digraph ${quoted(plan.cluster)} {\n${indent(["node [shape=box];", ...groups, ...edges].join("\n"))}\n}`;
}
