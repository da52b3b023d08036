import type { FormerProviders } from "../../pki/pki.ts";
import type { AdoptionStage } from "../../state/record.ts";
import type { Desired } from "../desired.ts";
import { factsOf, type Observed } from "../observed.ts";
import type { Planned } from "../planner/index.ts";
import type { Step } from "../step.ts";
import { planTakeover } from "./takeover-planner.ts";
import { planGiveBack } from "./undo-planner.ts";

/**
 * An API server must never store a Secret in a way that another cannot open. So each change of who writes is a stage,
 * which every API server has reached before the next begins.
 */
interface Stage {
  readonly former: FormerProviders["use"];
  /** How a plan names it while it lies ahead. */
  readonly title: string;
  readonly next: AdoptionStage;
  /** Where a run in the other direction starts from here. */
  readonly reverse: AdoptionStage;
  readonly undoes?: true;
  /** It is the last of its direction. */
  readonly ends?: true;
  /** The summary of a last step that stores every Secret again. */
  readonly rewrites?: string;
  /** In place of the ordinary plan. */
  readonly planner?: (desired: Desired, observed: Observed) => Planned;
}

export const STAGES: Readonly<Record<AdoptionStage, Stage>> = {
  machines: {
    former: "write",
    title: "take over the machines",
    next: "encrypt",
    reverse: "give-back",
    planner: planTakeover,
  },
  // Whether the restore has replaced etcd's data is not known, so Secrets may be stored either way.
  restored: {
    former: "read",
    title: "take over the restored objects",
    next: "encrypt",
    reverse: "decrypt",
    planner: planTakeover,
  },
  encrypt: {
    former: "read",
    title: "restart the API servers to encrypt Secrets, and store every Secret again",
    next: "seal",
    reverse: "decrypt",
    rewrites: "encrypt every Secret",
  },
  seal: {
    former: "none",
    title: "restart the API servers to accept only Secrets that Bootkeel's key encrypts",
    next: "done",
    reverse: "unseal",
    ends: true,
  },
  done: { former: "none", title: "", next: "done", reverse: "unseal", ends: true },
  unseal: { former: "read", title: "restart the API servers", next: "decrypt", reverse: "seal", undoes: true },
  decrypt: {
    former: "write",
    title: "restart the API servers, and store every Secret as kubeadm's did",
    next: "give-back",
    reverse: "encrypt",
    undoes: true,
    rewrites: "store every Secret as kubeadm's API servers did",
  },
  "give-back": {
    former: "write",
    title: "give each machine back to kubeadm",
    next: "machines",
    reverse: "machines",
    undoes: true,
    ends: true,
    planner: planGiveBack,
  },
};

/** `reaches` is the stage that follows once these steps are done. */
export function planStage(
  name: AdoptionStage,
  desired: Desired,
  observed: Observed,
  ordinary: () => Planned,
): Planned & { readonly reaches?: AdoptionStage } {
  const { planner, rewrites, next } = STAGES[name];
  const planned = planner?.(desired, observed) ?? ordinary();
  if (planned.later.length > 0) return planned;
  const after = planned.steps.map(({ id }) => id);
  const rewriting: Step[] = rewrites
    ? [{ id: "secrets", summary: rewrites, after, disrupts: "workloads", action: { kind: "rewriteSecrets" } }]
    : [];
  return { steps: [...planned.steps, ...rewriting], later: titlesAfter(name), reaches: next };
}

function titlesAfter(name: AdoptionStage): string[] {
  const { ends, next } = STAGES[name];
  return ends ? [] : [STAGES[next].title, ...titlesAfter(next)];
}

/** With no way back left, the copies only hold old keys. */
export function withoutKubeadmCopies(planned: Planned, { machines }: Desired, observed: Observed): Planned {
  const holders = machines.filter(({ name }) => factsOf(observed, name)?.record && factsOf(observed, name)?.kubeadm);
  const summary = "delete its copy of kubeadm's files: `adopt --undo` ends here";
  const steps = holders.map(
    ({ name }): Step => ({
      id: `forget-kubeadm:${name}`,
      machine: name,
      summary,
      after: [],
      action: { kind: "forgetKubeadm" },
    }),
  );
  return { ...planned, steps: [...steps, ...planned.steps] };
}
