import { BootkeelError } from "../../base/errors.ts";
import type { KubeClient } from "../../kube/client.ts";
import { objectPath } from "../../kube/paths.ts";
import type { Pod, Stored, Workload } from "../../kube/types.ts";
import { withApi } from "../actions/context.ts";
import type { ActionOf } from "../actions/traits.ts";
import { awaitNone, firstFew } from "../actions/waiting.ts";
import { deleteEmptyProxyChains } from "../machine/proxy-chains.ts";
import { clusterTime, type RotationContext, stageReached, stalled } from "./stage.ts";
import { isStale, ROTATED_ANNOTATION, rollsByItself } from "./stale-pods.ts";

/** Few enough that their extra pods fit in a full cluster. */
const WORKLOADS_AT_ONCE = 10;

/** Rolls the workloads of stale pods, each by its own update strategy, and waits until no stale pod is left. */
export async function replacePods(
  context: RotationContext,
  { need, leavePods }: ActionOf<"replacePods">,
): Promise<void> {
  const { connections, desired, task } = context;
  const since = await stageReached(context);
  const now = await clusterTime(context);
  await deleteEmptyProxyChains(connections, desired.machines, task);
  const patch = { spec: { template: { metadata: { annotations: { [ROTATED_ANNOTATION]: since } } } } };
  const workloads = new Map<string | undefined, string | undefined>();
  const rolled = new Set<string>();
  let unrollable: string[] = [];

  const advance = async (client: KubeClient): Promise<string[]> => {
    const stale = (await client.list<Pod>("/api/v1/pods")).filter((pod) => isStale(pod, { need, since }, now));
    for (const pod of stale) {
      if (!workloads.has(pod.metadata.uid)) workloads.set(pod.metadata.uid, await rollingOwner(client, pod));
    }
    const ownerOf = (pod: Stored): string | undefined => workloads.get(pod.metadata.uid);
    const owners = [...new Set(stale.map(ownerOf))].filter((path) => path !== undefined);
    const room = WORKLOADS_AT_ONCE - owners.filter((path) => rolled.has(path)).length;
    for (const path of owners.filter((each) => !rolled.has(each)).slice(0, room)) {
      await client.mergePatch(path, patch);
      rolled.add(path);
    }
    const leaves = (pod: Stored): boolean => ownerOf(pod) !== undefined || pod.metadata.deletionTimestamp !== undefined;
    unrollable = stale.filter((pod) => !leaves(pod)).map(nameOf);
    return stale.filter(leaves).map(nameOf);
  };
  const advice = "See why their replacements are not ready, or delete these pods.";
  await awaitNone(context, () => withApi(context, advance), stalled(advice));

  if (unrollable.length === 0) return;
  if (leavePods) {
    const message = `These pods may lose the API until they are restarted: ${firstFew(unrollable).join(", ")}.`;
    return task.emit({ type: "warning", message });
  }
  const wait = need === "token" ? ", or wait an hour for their tokens to refresh" : "";
  throw new BootkeelError("rotate.pods-remain", "some pods must be replaced, and no rolling update does that", {
    evidence: firstFew(unrollable),
    fix: `Replace them or let them finish${wait}, then run \`bootkeel rotate resume\`. If they do not use the API, add --leave-pods.`,
  });
}

/** The path of the Deployment, DaemonSet or StatefulSet that would replace this pod, if there is one. */
async function rollingOwner(client: KubeClient, { metadata }: Stored): Promise<string | undefined> {
  const owner = metadata.ownerReferences?.find(({ controller }) => controller);
  if (owner?.apiVersion !== "apps/v1") return undefined;
  const path = objectPath({ ...owner, metadata: { name: owner.name, namespace: metadata.namespace } });
  const workload = await client.get<Workload>(path);
  if (!workload) return undefined;
  if (owner.kind === "ReplicaSet") return rollingOwner(client, workload);
  return rollsByItself(workload) ? path : undefined;
}

function nameOf({ metadata }: Stored): string {
  return `${metadata.namespace}/${metadata.name}`;
}
