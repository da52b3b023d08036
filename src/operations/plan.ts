import type { LoadedCluster } from "../config/loaded.ts";
import type { Plan } from "../engine/step.ts";
import { propose } from "./cloud/proposal.ts";
import { onCloud } from "./cloud/session.ts";
import { withFileDiffs } from "./session/file-diffs.ts";
import { makePlanWithoutKey } from "./session/make-plan.ts";
import { machineNamed, withSession } from "./session/open.ts";
import type { CommonOptions } from "./session/types.ts";
import { warnOfEndOfLife } from "./session/warnings.ts";

export interface PlanOptions extends CommonOptions {
  /** Touch this machine and no other. */
  readonly only?: string;
}

/** What `apply` would do. It writes nothing, and needs no key to the state's secrets. */
export function plan(loaded: LoadedCluster, options: PlanOptions = {}): Promise<Plan> {
  return withSession(loaded, options, { release: true }, async (session) => {
    const only = options.only && machineNamed(session, options.only).name;
    const intent = { kind: "apply", only } as const;
    warnOfEndOfLife(session.task, [loaded.cluster.kubernetes.version]);
    const cloud = onCloud(session);
    return withFileDiffs(session, await (cloud ? propose(cloud, intent) : makePlanWithoutKey(session, intent)));
  });
}
