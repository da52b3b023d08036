import type { After } from "./graph.ts";
import type { MachineSteps } from "./machine-steps.ts";

/** Nothing waits for this step: until it is done, new workers are told to try again. */
export function keepStock(machine: MachineSteps, after: After): void {
  const { stock: wanted = [] } = machine.diff.config;
  const { stock: present = [] } = machine.diff.facts;
  const add = wanted.filter(({ id }) => !present.includes(id));
  const remove = present.filter((id) => !wanted.some((item) => item.id === id));
  if (add.length + remove.length === 0) return;
  const summary = "update the programs and images that it keeps for new workers";
  machine.add("stock", { summary, after, action: { kind: "keepStock", add, remove } });
}
