import type { Machine } from "../../config/machine.ts";
import type { KeyName, Rotation } from "../../pki/pki.ts";
import type { DesiredMachines } from "../desired.ts";
import { type After, Graph } from "../planner/graph.ts";
import { inBatches } from "../planner/roll.ts";
import type { Action, Step } from "../step.ts";

type Work = Pick<Step, "summary" | "action" | "disrupts">;

// A restore needs these too, for keys that were replaced after its backup.
export const REWRITE_SECRETS: Work = {
  summary: "write every Secret with the new key",
  action: { kind: "rewriteSecrets" },
};
export const REISSUE_TOKENS: Work = {
  summary: "sign the tokens in Secrets with the new key",
  action: { kind: "reissueTokenSecrets" },
};
export const WITHDRAW_CAS: Work = {
  summary: "have extension API servers trust only the current CAs",
  action: { kind: "withdrawOldAuthorities" },
};

/** What a stage needs once every machine has its files, each step after the one before. */
export function planStage(
  { cluster, machines }: DesiredMachines,
  { keys, stage, reached }: Rotation,
  { leavePods, instances }: { readonly leavePods: boolean; readonly instances?: Action },
): Step[] {
  const graph = new Graph();
  let done: After = [];
  const add = (name: string, work: Work): void => {
    done = graph.add(`rotate:${name}`, { disrupts: "workloads", ...work, after: done });
  };
  const has = (...names: KeyName[]): boolean => names.some((name) => keys.includes(name));
  const requireInstances = (): void =>
    instances && add("instances", { summary: "look for instances that joined before this stage", action: instances });
  const replacePods = (need: "ca" | "token", which: string): void =>
    add(`pods:${need}`, {
      summary: `replace the pods that ${which}`,
      action: { kind: "replacePods", need, leavePods },
    });

  if (stage === "trust-both" && has("kubernetes")) {
    add("publish", { summary: "publish both CAs in every namespace", action: { kind: "awaitPublishedBundle" } });
    // First, since replacing an instance replaces its pods too.
    requireInstances();
    replacePods("ca", "know only the old CA");
  }
  if (stage === "use-new" && has("kubernetes", "kubelet-serving")) {
    const settle: Work = {
      summary: "get its kubelet a certificate from the new CA",
      action: { kind: "settleKubelet" },
    };
    done = inBatches(machines, cluster.rollout.maxUnavailable, done, ({ name }, after) =>
      graph.add("rotate:kubelet", { ...settle, machine: name, after, disrupts: "workloads" }),
    );
  }
  if (stage === "use-new" && has("encryption")) add("secrets", REWRITE_SECRETS);
  if (stage === "use-new" && has("service-account")) {
    if (!reached) add("token-secrets", REISSUE_TOKENS);
    replacePods("token", "hold tokens from the old key");
  }
  if (stage === "drop-old" && has("kubernetes", "front-proxy")) add("extensions", WITHDRAW_CAS);
  if (stage !== "trust-both") requireInstances();
  // metrics-server's only client is the API server, which is given the CA directly.
  const isMounted = cluster.addons.servingCertificates || (stage === "use-new" && cluster.addons.metricsServer);
  if (stage !== "drop-old" && has("service-serving") && isMounted) {
    const summary = "give kubelets 100 s to refresh pods' serving certificates";
    add("mounted", { summary, action: { kind: "awaitMountedCopies" } });
  }
  return graph.steps;
}

/** Before every certificate is issued again. */
export function planForgetting(machines: readonly Machine[]): Step[] {
  const [summary, action] = [
    "have its kubelet ask for a new certificate",
    { kind: "forgetServingCertificate" },
  ] as const;
  return machines.map(({ name }) => ({ id: `rotate:forget:${name}`, machine: name, summary, after: [], action }));
}
