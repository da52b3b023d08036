import { shownPlan } from "../../operations/shown-plan.ts";
import { type Action, EXIT } from "../command.ts";

interface Options {
  readonly out?: string;
  readonly only?: string;
  readonly graph?: boolean;
  readonly exitCode?: boolean;
}

export const plan: Action<Options> = {
  usage: "plan",
  summary: "Show what apply would change",
  details: "It looks at the machines and changes nothing.",
  options: {
    "--out <file>": "also save the plan, for apply --plan",
    "--only <machine>": "plan for this machine and no other",
    "--graph": "print the steps as a Graphviz graph",
    "--exit-code": "exit with status 3 if there are changes",
  },
  examples: [
    ["bootkeel plan", "See each file, object and restart"],
    ["bootkeel plan --out next.plan", "Save a plan for review"],
    ["bootkeel plan --graph | dot -Tsvg > plan.svg", "Draw the steps"],
  ],
  async run(session, { out, only, graph, exitCode }) {
    const [loaded, operation, { hasChanges, planGraph, planText }, { writeFile }] = await Promise.all([
      session.load(),
      import("../../operations/plan.ts"),
      import("../display/plan.ts"),
      import("node:fs/promises"),
    ]);
    const planned = shownPlan(await operation.plan(loaded, { ...session.common, only }));
    if (out !== undefined) await writeFile(out, `${JSON.stringify(planned, null, 2)}\n`);
    session.result(planned, (paint) => (graph ? planGraph(planned) : planText(planned, paint)));
    if (!exitCode) return EXIT.done;
    if (hasChanges(planned)) return EXIT.changesPending;
    // A machine that did not answer is not known to match.
    return planned.unreachable.length > 0 ? EXIT.failed : EXIT.done;
  },
};
