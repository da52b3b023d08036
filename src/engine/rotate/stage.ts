import type { Task } from "../../base/events.ts";
import type { CaName } from "../../config/cluster.ts";
import { withQuery } from "../../kube/paths.ts";
import type { Stored } from "../../kube/types.ts";
import type { Credentials } from "../../pki/credentials.ts";
import { credentialsOf, type Rotation } from "../../pki/pki.ts";
import type { StateFolder } from "../../state/folder.ts";
import { type StepContext, type WorkstationRun, withApi } from "../actions/context.ts";

export type RotationContext = StepContext<WorkstationRun>;

export function stalled(advice: string): { code: string; fix: string } {
  const fix = `${advice} The old keys are still trusted, and \`bootkeel rotate resume\` goes on from here.`;
  return { code: "rotate.stalled", fix };
}

export function authorityOf({ state: { pki } }: WorkstationRun, name: CaName): ReturnType<Credentials["authority"]> {
  if (!pki) throw new TypeError("a cluster with no keys cannot be rotated");
  return credentialsOf(pki).authority(name);
}

/** From when pods and instances get the stage's keys. The first step to ask notes it, so that a later run agrees. */
export async function stageReached(context: RotationContext): Promise<string> {
  const reached = context.state.pki?.rotation?.reached ?? (await clusterTime(context));
  await noteInRotation(context, { reached });
  return reached;
}

export async function noteInRotation(
  { state, task }: { readonly state: StateFolder; readonly task: Task },
  change: Pick<Rotation, "reached" | "paused">,
): Promise<void> {
  const { pki } = state;
  if (pki?.rotation) await state.save({ pki: { ...pki, rotation: { ...pki.rotation, ...change } } }, task);
}

/** By the clock that stamps pods, which this computer's may not agree with. */
export async function clusterTime(context: StepContext): Promise<string> {
  const body = { apiVersion: "v1", kind: "ConfigMap", metadata: { generateName: "bootkeel-clock-" } };
  const path = withQuery("/api/v1/namespaces/kube-system/configmaps", { dryRun: "All" });
  const { metadata } = await withApi(context, (client) => client.request<Stored>("POST", path, { body }));
  return String(metadata.creationTimestamp);
}
