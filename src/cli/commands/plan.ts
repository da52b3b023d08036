import { shownPlan } from "../../operations/session/shown-plan.ts";
import { action, EXIT } from "../command.ts";
import { columnsOf } from "../display/style.ts";

export const plan = action({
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
    ["bootkeel plan", "See what changes, and what that interrupts"],
    ["bootkeel plan --verbose", "See each step, file and object"],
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
    const planned = await operation.plan(loaded, { ...session.common, only });
    const shown = shownPlan(planned);
    if (out !== undefined) await writeFile(out, `${JSON.stringify(shown, null, 2)}\n`);
    const layout = { verbose: session.verbose, columns: columnsOf(process.stdout) };
    session.result(shown, (paint) => (graph ? planGraph(planned) : planText(planned, paint, layout)));
    if (!exitCode) return EXIT.done;
    if (hasChanges(planned)) return EXIT.changesPending;
    // A machine that did not answer is not known to match.
    return planned.unreachable.length > 0 ? EXIT.failed : EXIT.done;
  },
});
