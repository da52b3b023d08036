import { BootkeelError } from "../../base/errors.ts";
import { whyNodeNotReady } from "../../engine/actions/nodes.ts";
import { traitsOf } from "../../engine/actions/traits.ts";
import { type Desired, objectKey } from "../../engine/desired.ts";
import { factsOf, type Observed, silentKubelets } from "../../engine/observed.ts";
import { planSteps } from "../../engine/planner/index.ts";
import { diffMachine } from "../../engine/planner/machine-diff.ts";
import { withPivot } from "../../engine/self-hosting/planner.ts";
import type { Step } from "../../engine/step.ts";
import { isCordonedByUs, isCordonedFor } from "../../kube/drain/cordon.ts";
import { refuseKubeletSkew } from "../../release/upgrades.ts";
import { kubeletVersion } from "./components.ts";
import { needsApply } from "./local-state.ts";
import { isKept } from "./objects.ts";

/** `apply`'s own plan from one release to the next, as long as the release is all that differs. */
export function planUpdate(from: Desired, to: Desired, observed: Observed): readonly Step[] {
  refuseSilentServers(to, observed);
  refuseKubeletSkew(silentKubelets(observed), to.release.kubernetes);
  const strays = driftedFiles(from, to, observed);
  if (strays.length > 0) {
    throw needsApply(
      "some files are not as the control-plane nodes know them, and an update would undo that",
      strays.slice(0, 10),
    );
  }
  const desired = { ...to, updatesFrom: from, objects: to.objects.filter((object) => isKept(objectKey(object))) };
  const planned = withPivot(desired, observed, planSteps(desired, observed), { pivots: true });
  const foreign = planned.steps.filter(({ action }) => !traitsOf(action).inUpdates);
  const evidence = [...foreign.map(({ machine, summary }) => `${machine ?? "cluster"}: ${summary}`), ...planned.later];
  if (evidence.length > 0) throw needsApply("the cluster needs more than an update", evidence);
  refuseCasualties(to, observed, planned.steps);
  return planned.steps;
}

function refuseSilentServers({ configs }: Desired, observed: Observed): void {
  const down = configs.flatMap(({ machine }) =>
    machine.role === "worker" || factsOf(observed, machine.name) ? [] : machine.name,
  );
  if (down.length === 0) return;
  throw new BootkeelError("upgrade.machine-down", `an update needs ${down.join(", ")} to answer`, {
    evidence: down.flatMap((name) => {
      const machine = observed.machines[name];
      return machine && !machine.reachable ? `${name}: ${machine.error.message}` : [];
    }),
    fix: "Bring it back, or replace it with `bootkeel machine replace` and then run `bootkeel apply`.",
  });
}

/** Nodes that an earlier attempt took out and that have not come back count against `maxUnavailable`. */
function refuseCasualties({ cluster, release, configs }: Desired, observed: Observed, steps: readonly Step[]): void {
  const out = (observed.api?.nodes ?? [])
    .filter((node) => configs.some(({ machine }) => machine.name === node.metadata.name))
    .filter((node) => whyNodeNotReady(node.metadata.name, node, cluster.network.provider !== "none") !== undefined)
    .filter((node) => !isCordonedFor(node, "missed-upgrade"))
    .filter((node) => isCordonedByUs(node) || kubeletVersion(node) === release.kubernetes)
    .map(({ metadata }) => metadata.name);
  const goesOn = steps.some(({ disrupts, machine = "" }) => disrupts && !out.includes(machine));
  if (out.length < cluster.rollout.maxUnavailable || !goesOn) return;
  throw new BootkeelError("node.not-ready", `the update waits for ${out.join(", ")} to be Ready again`, {
    fix: "Bring it back, or take it out with `bootkeel machine remove` and then run `bootkeel apply`.",
  });
}

/** Files that fit neither release: a hand has changed them, or an `apply` that did not reach the controllers. */
function driftedFiles(from: Desired, to: Desired, observed: Observed): string[] {
  const misfits = (desired: Desired): string[] =>
    desired.configs.flatMap((config) => {
      const facts = factsOf(observed, config.machine.name);
      if (!facts) return [];
      const { components, orphaned } = diffMachine(desired, config, facts);
      const passive = config.components.flatMap(({ files }) =>
        files.flatMap((file) => (file.passive ? file.path : [])),
      );
      const paths = [...components.flatMap(({ change }) => change.paths), ...orphaned.files];
      return paths.filter((path) => !passive.includes(path)).map((path) => `${config.machine.name}: ${path}`);
    });
  const earlier = new Set(misfits(from));
  return [...new Set(misfits(to))].filter((misfit) => earlier.has(misfit));
}
