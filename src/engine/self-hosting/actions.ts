import { BootkeelError } from "../../base/errors.ts";
import { quoteAll } from "../../base/shell.ts";
import type { KubeClient } from "../../kube/client.ts";
import { collectionPath, withQuery } from "../../kube/paths.ts";
import { isReady, type Pod } from "../../kube/types.ts";
import { PATHS, UNITS } from "../../render/paths.ts";
import {
  CHECKPOINTS,
  CHECKPOINTS_README,
  HOSTABLE,
  HOSTED_LABEL,
  HOSTED_REVISION,
  type Hostable,
  PARKED,
  RUNNING_CHECKPOINTS_GLOB,
  SYSTEM_NAMESPACE,
  staticPaths,
} from "../../render/self-hosting/names.ts";
import { type MachineContext, placeOf, runOn, type StepContext, withApi } from "../actions/context.ts";
import type { ActionOf } from "../actions/traits.ts";
import { givingUp, MORE_PATIENCE, waitUntil } from "../actions/waiting.ts";
import { describePod } from "../health/causes.ts";
import { INSTALL_MANIFEST_FUNCTIONS } from "../machine/install-manifest.ts";
import { MARKED_FUNCTION } from "../machine/scripts.ts";
import {
  checkpointOf,
  FORCE_STATIC,
  FORGET_CHECKPOINTS,
  forEachHostable,
  PRELUDE,
  TAKEOVER_PODS,
  unpark,
} from "./scripts.ts";

const POLL_MS = 500;
const PODS = collectionPath("v1", "Pod", SYSTEM_NAMESPACE);
const STATIC_REVISION = "[0-9a-f]+";

/** Only the API server is proven. The other two can be missed for a moment, and may need the very change that follows. */
export async function unpivot(context: MachineContext, { gently, withoutApi }: ActionOf<"unhost">): Promise<void> {
  if (!gently) {
    if (!withoutApi) await dismissPods(context);
    await runOn(context, FORCE_STATIC, "put its static pods back");
    return;
  }
  await runOn(context, `${PRELUDE}\n${forEachHostable(unpark)}`, "put its static pods back");
  const fix = `\`bootkeel control-plane recover --from state\` makes it without waiting. ${MORE_PATIENCE}`;
  const giveUp = givingUp(context, "hosting.stuck", "the move to static pods made no progress", fix);
  const lacking = () => whyNotServing(context, ["kube-apiserver"], STATIC_REVISION, "static");
  await waitUntil(context, lacking, giveUp, POLL_MS);
  await dismissPods(context);
  const script = `${PRELUDE}\n${FORGET_CHECKPOINTS}\nmarked '${TAKEOVER_PODS}'`;
  await waitUntil(context, () => stillRunning(context, script), giveUp, POLL_MS);
}

export async function host(context: MachineContext): Promise<void> {
  await runOn(context, `${PRELUDE}\n${FORGET_CHECKPOINTS}`, "forget its earlier checkpoints");
  await withApi(context, (client) => label(client, context, "true"));
}

/** Pods' statuses may be from before a restore, so they only explain a failure. The processes are asked themselves. */
export function awaitHosted(context: MachineContext): Promise<void> {
  const pods = (): Promise<Pod[]> => withApi(context, (client) => client.list<Pod>(ownPods(context)));
  const failure = (message: string, evidence: readonly string[]): BootkeelError =>
    new BootkeelError("hosting.not-serving", message, {
      where: context.host.label,
      evidence,
      fix: `Its static pods go on serving. See \`kubectl -n kube-system describe daemonset\`, and the log of ${UNITS.agent}. ${MORE_PATIENCE}`,
    });
  const unsaved = forEachHostable((name) => `[ -e ${checkpointOf(name).saved} ] || echo ${name}`);
  const lacking = async (): Promise<string | undefined> => {
    const [name] = (await runOn(context, unsaved, "look for its checkpoints")).split("\n");
    if (!name) return whyNotServing(context, HOSTABLE, HOSTED_REVISION, "self-hosted");
    const live = (await pods()).filter(({ metadata }) => !metadata.deletionTimestamp);
    const crashing = live.filter(({ status }) => (status?.containerStatuses?.[0]?.restartCount ?? 0) >= 3);
    if (crashing.length > 0) throw failure("a self-hosted pod keeps exiting", crashing.map(describePod));
    const pod = live.find(({ metadata }) => metadata.labels?.component === name);
    return `${name}: ${pod ? `its pod is ${pod.status?.phase}, and has no checkpoint yet` : "it has no pod yet"}`;
  };
  const giveUp = async (reason: string, patience: string): Promise<BootkeelError> =>
    failure(`the self-hosted pods made no progress in ${patience}`, [reason, ...(await pods()).map(describePod)]);
  return waitUntil(context, lacking, giveUp, POLL_MS);
}

/** Waits for a Ready pod for each entry of `controlPlane.requiredPods`. */
export function awaitRequiredPods(context: StepContext): Promise<void> {
  const lacking = async (client: KubeClient): Promise<string | undefined> => {
    for (const entry of context.desired.cluster.controlPlane.requiredPods ?? []) {
      const [namespace, name] = entry.split("/");
      const pods = (await client.list<Pod>(collectionPath("v1", "Pod", namespace))).filter(
        ({ metadata }) => `${metadata.name}-`.startsWith(`${name}-`) && !metadata.deletionTimestamp,
      );
      if (pods.length === 0) return `${entry} has no pod`;
      const serving = await Promise.all(pods.filter(isReady).map((pod) => kubeletAgrees(client, pod)));
      if (!serving.includes(true)) return `no pod of ${entry} is Ready`;
    }
    return undefined;
  };
  const giveUp = (reason: string, patience: string): BootkeelError =>
    new BootkeelError("hosting.required-pod", `${reason} after ${patience}`, {
      where: placeOf(context, ["controlPlane", "requiredPods"]),
      fix: `The static control plane goes on serving. Start that pod, or take it out of the list. ${MORE_PATIENCE}`,
    });
  return waitUntil(context, () => withApi(context, lacking), giveUp, 500);
}

/** A pod's status outlives its machine, so the kubelet is asked what it runs now. */
async function kubeletAgrees(client: KubeClient, { metadata, spec }: Pod): Promise<boolean> {
  const own = await client.list<Pod>(`/api/v1/nodes/${spec.nodeName}/proxy/pods`).catch(() => []);
  return own.some(
    (pod) => pod.metadata.name === metadata.name && pod.metadata.namespace === metadata.namespace && isReady(pod),
  );
}

export async function park(context: MachineContext): Promise<void> {
  const moves = forEachHostable((name) => {
    const { manifest, parked } = staticPaths(name);
    return `note file ${parked}; [ ! -e ${manifest} ] || mv -f ${manifest} ${parked}`;
  });
  const script = `${PRELUDE}
${INSTALL_MANIFEST_FUNCTIONS}
${forEachHostable((name) => `[ -s ${checkpointOf(name).saved} ] || { echo '${name} has no checkpoint' >&2; exit 1; }`)}
note tree ${CHECKPOINTS}; mkdir -p ${PARKED}
${moves}
sync ${PARKED} ${PATHS.manifests}`;
  await runOn(context, script, "set its static pods aside");
  const fix = "Run `bootkeel apply` again, which starts over from the static pods.";
  const giveUp = givingUp(context, "hosting.stuck", "the hand-over made no progress", fix);
  const statics = `${MARKED_FUNCTION}\nmarked '(${HOSTABLE.join("|")}):${STATIC_REVISION}'`;
  await waitUntil(context, () => stillRunning(context, statics), giveUp, POLL_MS);
  await waitUntil(context, () => whyNotServing(context, HOSTABLE, HOSTED_REVISION, "self-hosted"), giveUp, POLL_MS);
}

/** The README is left for the next step, since it is what tells a later run that this one is still to do. */
export async function dropCheckpoints(context: MachineContext): Promise<void> {
  const script = `${PRELUDE}
rm -f ${RUNNING_CHECKPOINTS_GLOB}
find ${CHECKPOINTS} -mindepth 1 ! -path ${CHECKPOINTS_README} -delete`;
  await runOn(context, script, "remove its checkpoints");
}

/** The pods are deleted here, since the controller manager that would do it may be what is broken. */
function dismissPods(context: MachineContext): Promise<void> {
  return withApi(context, async (client) => {
    if (await client.get(`/api/v1/nodes/${context.machine.name}`)) await label(client, context, null);
    await client.delete(ownPods(context));
  });
}

async function label(client: KubeClient, { machine }: MachineContext, value: "true" | null): Promise<void> {
  await client.mergePatch(`/api/v1/nodes/${machine.name}`, { metadata: { labels: { [HOSTED_LABEL]: value } } });
}

function ownPods({ machine }: MachineContext): string {
  return withQuery(PODS, { labelSelector: HOSTED_LABEL, fieldSelector: `spec.nodeName=${machine.name}` });
}

/** Two processes share each port, so only the agent, on the machine, can tell which of them has answered. */
async function whyNotServing(
  context: MachineContext,
  names: readonly Hostable[],
  revision: string,
  kind: string,
): Promise<string | undefined> {
  const node = `${context.desired.release.programs.node.directory}/bin/node`;
  const script = `${MARKED_FUNCTION}
marked '(${names.join("|")}):${revision}'
${quoteAll([node, PATHS.agentCode, "--healthy"])}`;
  const lines = (await runOn(context, script, "ask its control plane's processes")).split("\n");
  const serves = (name: Hostable): boolean =>
    lines.some((line) => line.includes(` ${name}:`) && lines.includes(line.split(" ")[0] ?? ""));
  const name = names.find((each) => !serves(each));
  return name && `the ${kind} ${name} does not serve yet`;
}

async function stillRunning(context: MachineContext, script: string): Promise<string | undefined> {
  const name = / ([\w-]+):/.exec(await runOn(context, script, "list its processes"))?.[1];
  return name && `the former ${name} is still running`;
}
