import type { Machine } from "../../config/machine.ts";
import { PATHS, UNITS } from "../../render/paths.ts";
import { HOSTABLE, staticPaths } from "../../render/self-hosting/names.ts";
import { type MachineContext, runOn, type StepContext } from "../actions/context.ts";
import { awaitNone } from "../actions/waiting.ts";
import { probe } from "../health/probes.ts";
import { Graph } from "../planner/graph.ts";
import type { Step } from "../step.ts";
import { checkpointOf, forEachHostable, KILL_TAKEOVER_PODS, PRELUDE, START_KUBELET, unpark } from "./scripts.ts";

export type RecoverySource = "checkpoints" | "state";

/** It needs no agent. A component with no checkpoint, or that `apply` was changing, runs as its static pod. */
const RUN_CHECKPOINTS = `${PRELUDE}
${KILL_TAKEOVER_PODS}
${forEachHostable((name) => {
  const { saved, running } = checkpointOf(name);
  const staged = `${PATHS.manifests}/.recovering`;
  return `if [ -s ${saved} ] && [ ! -e ${staticPaths(name).manifest} ]; then cp -p ${saved} ${staged}; mv -f ${staged} ${running}
else rm -f ${running}; ${unpark(name)}; fi`;
})}
# A kubelet that starts keeps trying a balancer with no API server behind it, but gives up at once if it is refused.
kill -KILL $(marked 'balancer:.*' | cut -d ' ' -f 1) 2> /dev/null || :
${START_KUBELET}
systemctl restart ${UNITS.agent} || :`;

/** All at once, and the gate asks only for the lock: with no API there is no service to keep up. */
export function planRecovery(controllers: readonly Machine[], from: RecoverySource): Step[] {
  const graph = new Graph();
  const work: Pick<Step, "summary" | "action"> =
    from === "state"
      ? { summary: "put its control plane on static pods", action: { kind: "unhost", gently: false, withoutApi: true } }
      : { summary: "run its checkpoints", action: { kind: "runCheckpoints" } };
  const after = controllers.flatMap(({ name }) =>
    graph.add("recover", { ...work, machine: name, after: [], disrupts: "workloads" }),
  );
  if (from === "checkpoints") {
    graph.add("recover:wait", {
      summary: "bring the control plane back",
      after,
      action: { kind: "awaitControlPlane" },
    });
  }
  return graph.steps;
}

export async function runCheckpoints(context: MachineContext): Promise<void> {
  await runOn(context, RUN_CHECKPOINTS, "run its checkpoints");
}

export function awaitControlPlane(context: StepContext): Promise<void> {
  const problemsOn = (machine: Machine): Promise<string[]>[] =>
    HOSTABLE.map(async (name) => {
      const problem = await probe(context.connections, machine, name);
      return problem ? [`${machine.name}: ${name}: ${problem}`] : [];
    });
  return awaitNone(context, async () => (await Promise.all(context.desired.machines.flatMap(problemsOn))).flat(), {
    code: "recover.stalled",
    fix: "`bootkeel status` shows whether etcd works. `--from state` writes certificates and manifests anew, and `--from ARCHIVE` also replaces etcd's data.",
  });
}
