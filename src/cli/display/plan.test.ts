import { expect, test } from "vitest";
import { shownPlan } from "../../operations/shown-plan.ts";
import type { Plan } from "../../plan/step.ts";
import { planGraph, planText } from "./plan.ts";
import { plain } from "./style.ts";

const plan: Plan = {
  version: 1,
  cluster: "prod",
  kubernetes: "1.34.3",
  steps: [
    {
      id: "roll:c1",
      machine: "c1",
      summary: 'restart kube-apiserver: it gains "v"',
      after: [],
      disrupts: "api",
      action: { kind: "roll", components: [] },
      differences: [
        { subject: "/etc/a.yaml", change: "change", drift: true, lines: ["-v=1", "+v=2"] },
        { subject: "/etc/a.key", change: "add", secret: true, lines: ["+PRIVATE"] },
      ],
    },
    { id: "check", summary: "wait for the cluster", after: ["roll:c1"], action: { kind: "awaitCluster", names: [] } },
  ],
  later: [],
  removes: ["w1"],
  unreachable: [],
  warnings: [],
  fingerprint: "f",
};

test("a plan shows each restart, its reason and its files, and no secret", () => {
  expect(planText(plan, plain)).toBe(`Cluster prod, Kubernetes 1.34.3

  c1: restart kube-apiserver: it gains "v" [interrupts an API server]
      ~ /etc/a.yaml (changed by hand)
          -v=1
          +v=2
      + /etc/a.key (secret, not shown)
  wait for the cluster

2 steps, 1 disruptive. Files and objects: 1 to add, 1 to change.
Removes from the cluster: w1`);
});

test("a plan for users' programs holds no internal action", () => {
  expect(shownPlan(plan).steps[1]).toEqual({ id: "check", summary: "wait for the cluster", after: ["roll:c1"] });
});

test("an empty plan still names the machines that did not answer", () => {
  expect(planText({ ...plan, steps: [], unreachable: ["c2"] }, plain)).toMatch(/nothing to change.\nUnreachable.*c2/);
});

test("the graph has an arrow for each wait, and quotes its labels", () => {
  expect(planGraph(plan)).toContain('"roll:c1" -> "check";');
  expect(planGraph(plan)).toContain('[label="restart kube-apiserver: it gains \\"v\\"", color=red]');
});
