import type { LoadedCluster } from "../../config/loaded.ts";
import { CA_NAMES } from "../../config/scalars.ts";
import type { RotateResult, RotationPlan } from "../../operations/rotate/index.ts";
import type { StageOptions } from "../../operations/rotate/stages.ts";
import { type RotateTarget, TARGETS, targetOf } from "../../operations/rotate/target.ts";
import { action } from "../command.ts";
import { stepsUnder } from "../display/steps.ts";
import type { Session } from "../session.ts";

export const rotate = action({
  usage: "rotate [what] [ca...]",
  summary: "Replace certificates, CAs or keys",
  details: `WHAT is one of ${TARGETS.join(", ")}; the default is certificates. The CAs are ${CA_NAMES.join(", ")}.`,
  options: {
    "--one-stage": "stop after one of the three stages, to hand out kubeconfigs in between",
    "--leave-pods": "go on although some pods, which no rolling update replaces, may lose the API",
  },
  examples: [
    ["bootkeel rotate", "Issue every certificate again, even if they have expired"],
    ["bootkeel rotate ca etcd", "Replace etcd's CA, without downtime"],
    ["bootkeel rotate admin", "Revoke the administrator's kubeconfig"],
    ["bootkeel rotate all", "Replace every secret that the state holds"],
  ],
  async run(session, options, [what = "certificates", ...names]) {
    const target = targetOf(what, names);
    session.requireConfirmable();
    const result = await rotateWithConsent(session, await session.load(), target, options);
    session.result(result, () => rotatedText(result));
  },
});

export async function rotateWithConsent(
  session: Session,
  loaded: LoadedCluster,
  target: RotateTarget,
  options: StageOptions = {},
): Promise<RotateResult> {
  const { rotate } = await import("../../operations/rotate/index.ts");
  return rotate(loaded, target, { ...session.common, ...options, confirm: session.asking("Rotate?", planText) });
}

export function rotatedText({ pausedAfter, kubeconfigChanged }: RotateResult): string {
  const outcome = pausedAfter
    ? `Stopped after the stage ${pausedAfter}. Go on with: bootkeel rotate resume`
    : "Rotated.";
  return kubeconfigChanged ? `${outcome}\nFetch the new kubeconfig with: bootkeel kubeconfig --merge` : outcome;
}

function planText({ effects, stages, pending }: RotationPlan): string {
  return [
    ...effects,
    ...stages.flatMap(({ title, steps }) => stepsUnder(`${title} After its restarts:`, steps)),
    ...stepsUnder("These steps are pending, and are done too:", pending),
  ].join("\n");
}
