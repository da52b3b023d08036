import type { Difference, Plan, Step } from "../../index/types.ts";
import { counted, harmless, indent, type Paint } from "./style.ts";

const MARKS = { add: ["+", "green"], change: ["~", "yellow"], remove: ["-", "red"] } as const;
const DISRUPTIONS = { etcd: "an etcd member", api: "an API server", workloads: "workloads" } as const;
const MOST_LINES = 40;

export function hasChanges(plan: Plan): boolean {
  return plan.steps.length > 0 || plan.later.length > 0;
}

/** The steps in order. `brief` counts what a step only adds, which on a first install is everything. */
export function planText(plan: Plan, paint: Paint, brief = false): string {
  const title = `Cluster ${plan.cluster}, Kubernetes ${plan.kubernetes}`;
  const unreachable =
    plan.unreachable.length > 0 ? [`Unreachable, and left alone: ${plan.unreachable.join(", ")}`] : [];
  if (!hasChanges(plan)) return [`${title}: nothing to change.`, ...unreachable].join("\n");
  const later = plan.later.map((work) => `then: ${harmless(work)}`);
  const body = [...plan.steps.map((step) => stepText(step, paint, brief)), ...later].join("\n");
  const removes = plan.removes.length > 0 ? [paint("red", `Removes from the cluster: ${plan.removes.join(", ")}`)] : [];
  const warnings = plan.warnings.map((warning) => `${paint("yellow", "warning:")} ${harmless(warning)}`);
  const closing = [totals(plan), ...removes, ...unreachable, ...warnings].join("\n");
  return [paint("bold", title), indent(body), closing].join("\n\n");
}

function titleOf({ machine, summary }: Step): string {
  return harmless(machine ? `${machine}: ${summary}` : summary);
}

function stepText(step: Step, paint: Paint, brief: boolean): string {
  const differences = step.differences ?? [];
  const isFolded = ({ change, drift }: Difference): boolean => brief && change === "add" && !drift;
  const folded = differences.filter(isFolded).length;
  const lines = [
    ...differences.filter((each) => !isFolded(each)).map((each) => differenceText(each, paint)),
    ...(folded > 0 ? [paint("green", `+ ${folded} new`)] : []),
  ];
  const disruption = step.disrupts ? ` ${paint("yellow", `[interrupts ${DISRUPTIONS[step.disrupts]}]`)}` : "";
  return [titleOf(step) + disruption, ...lines.map((text) => indent(text, 4))].join("\n");
}

function differenceText({ subject, change, drift, secret, lines = [] }: Difference, paint: Paint): string {
  const [mark, colour] = MARKS[change];
  const notes = [...(drift ? ["changed by hand"] : []), ...(secret ? ["secret, not shown"] : [])];
  const shown = (secret ? [] : lines.slice(0, MOST_LINES)).map((line) =>
    paint(line.startsWith("+") ? "green" : "red", harmless(line).slice(0, 200)),
  );
  const cut =
    !secret && lines.length > MOST_LINES ? [`and ${lines.length - MOST_LINES} more lines; --json has all`] : [];
  const heading = paint(colour, `${mark} ${harmless(subject)}`) + (notes.length > 0 ? ` (${notes.join("; ")})` : "");
  return [heading, ...[...shown, ...cut].map((line) => indent(line, 4))].join("\n");
}

function totals({ steps }: Plan): string {
  const differences = steps.flatMap((step) => step.differences ?? []);
  const counts = Object.keys(MARKS).flatMap((change) => {
    const count = differences.filter((each) => each.change === change).length;
    return count > 0 ? [`${count} to ${change}`] : [];
  });
  const disruptive = steps.filter((step) => step.disrupts).length;
  const effect = disruptive > 0 ? `, ${disruptive} disruptive` : "";
  return `${counted(steps.length, "step")}${effect}.${counts.length > 0 ? ` Files and objects: ${counts.join(", ")}.` : ""}`;
}

/** Graphviz's DOT: a box for each machine, and an arrow from each step to those that wait for it. */
export function planGraph(plan: Plan): string {
  const quoted = (text: string): string => JSON.stringify(harmless(text));
  const node = (step: Step): string => {
    const label = harmless(step.summary).replace(/(?=.{41})(.{1,40}) /g, "$1\n");
    return `${quoted(step.id)} [label=${quoted(label)}${step.disrupts ? ", color=red" : ""}];`;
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
