import type { Timing } from "../../engine/run/runner.ts";
import { action } from "../command.ts";
import { elapsedText, table } from "../display/style.ts";

export const VOLUME_LOSS = {
  "--allow-volume-loss <claim>...": "let the claim NAMESPACE/NAME lose its local volume, and start again empty",
};

export const apply = action({
  usage: "apply",
  summary: "Bring the cluster to the file",
  details: "It installs, scales, reconfigures, upgrades and repairs. If it is stopped, run it again.",
  options: {
    "--plan <file>": "run a saved plan, unless it has gone stale",
    "--only <machine>": "change this machine, and restart nothing on any other",
    "--allow-remove <machine>...": "let this machine, or this whole pool, be taken out of the cluster",
    ...VOLUME_LOSS,
    "--prepare-only": "only put programs and images in place, so that a later apply is quick",
    "--trace <file>": "save each step's timing, in the format that Perfetto opens",
    "--critical-path": "list the chain of steps that set the run's length",
  },
  examples: [
    ["bootkeel apply", "Show the plan, ask, and make the changes"],
    ["bootkeel apply --plan next.plan --yes", "Run a reviewed plan from a script"],
    ["bootkeel apply --allow-remove w3", "Remove a machine that has left the file"],
  ],
  async run(session, { plan, trace, criticalPath, ...options }) {
    const loaded = await session.load();
    session.requireConfirmable();
    const [operation, { readSavedPlan }, timing, { writeFile }] = await Promise.all([
      import("../../operations/apply.ts"),
      import("../saved-plan.ts"),
      import("../../engine/run/trace.ts"),
      import("node:fs/promises"),
    ]);
    const saved = plan === undefined ? undefined : await readSavedPlan(plan);
    let isFirst = false;
    const result = await operation.apply(loaded, {
      ...session.common,
      ...options,
      plan: saved,
      confirm(planned) {
        isFirst = planned.installed === undefined;
        return session.confirmPlan(planned);
      },
    });
    if (trace !== undefined) await writeFile(trace, JSON.stringify(timing.traceOf(result.timings)));
    if (criticalPath) session.show(() => timingsText(timing.criticalPath(result.timings)));
    session.result(result, () => {
      const cluster = `cluster ${loaded.cluster.name} (Kubernetes ${result.kubernetes})`;
      if (!result.changed) return `Nothing to change in ${cluster}.`;
      const verb = options.prepareOnly ? "Prepared" : "Applied the file to";
      const next = isFirst && !options.prepareOnly ? "\nTo use it with kubectl, run: bootkeel kubeconfig --merge" : "";
      return `${verb} ${cluster} in ${elapsedText(performance.now())}.${next}`;
    });
  },
});

function timingsText(timings: readonly Timing[]): string {
  const rows = timings.map(({ start, end, machine = "", summary }) => [
    elapsedText(start),
    elapsedText(end - start),
    machine,
    summary,
  ]);
  return table([["START", "TOOK", "MACHINE", "STEP"], ...rows]);
}
