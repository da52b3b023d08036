import pLimit from "p-limit";
import { BootkeelError } from "../../base/errors.ts";
import { allOf } from "../../base/promises.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { withQuery } from "../../kube/paths.ts";
import { isReady, type Node } from "../../kube/types.ts";
import type { ResolvedAddon } from "../../render/addons/resolved.ts";
import { type ClusterRun, type StepContext, withApi } from "../actions/context.ts";
import { MORE_PATIENCE, waitUntil } from "../actions/waiting.ts";
import { objectKey } from "../desired.ts";
import { isPulling } from "../health/causes.ts";
import { factsOf } from "../observed.ts";
import type { ObjectReference } from "../step.ts";
import { diagnose, hasFailed, whyNotReady } from "./readiness.ts";
import { REQUESTS_AT_ONCE, Resources } from "./resources.ts";

const LOOK_EVERY_MS = 250;

/** Tries each item until `attempt` gives undefined for it. Discovery is read anew in each round. */
export function settleAll<T>(
  context: StepContext<ClusterRun>,
  items: readonly T[],
  attempt: (resources: Resources, item: T) => Promise<string | undefined>,
  giveUp: (reason: string, patience: string, item: T) => BootkeelError | Promise<BootkeelError>,
  isPulling?: (item: T) => Promise<boolean>,
): Promise<void> {
  const pending = new Set(items);
  const round = async (resources: Resources): Promise<string | undefined> => {
    const limit = pLimit(REQUESTS_AT_ONCE);
    const settle = async (item: T): Promise<string | undefined> => {
      const reason = await attempt(resources, item);
      if (reason === undefined) pending.delete(item);
      return reason;
    };
    const lacks = await allOf([...pending].map((item) => limit(settle, item)));
    const reason = lacks.find(Boolean);
    return reason && (pending.size > 1 ? `${reason} (and ${pending.size - 1} more)` : reason);
  };
  return waitUntil(
    context,
    () => withApi(context, (client) => round(new Resources(client))),
    (reason, patience) => giveUp(reason, patience, [...pending][0] as T),
    LOOK_EVERY_MS,
    isPulling && (async () => (await pLimit(REQUESTS_AT_ONCE).map(pending, isPulling)).includes(true)),
  );
}

export async function awaitReady(
  context: StepContext<ClusterRun>,
  addon: ResolvedAddon,
  objects: readonly KubeObject[],
  reasonOf = whyNotReady,
): Promise<void> {
  if (objects.length === 0) return;
  const nodes = await withApi(context, (client) => client.list<Node>("/api/v1/nodes"));
  const absent = nodes.filter((node) => !isReady(node) && !factsOf(context.observed, node.metadata.name)).length;
  const ask = <T>(object: KubeObject, question: (client: KubeClient, live: KubeObject) => Promise<T>): Promise<T> =>
    withApi(context, async (client) => question(client, (await new Resources(client).get(object)) ?? object));
  const failure = async (object: KubeObject, message: string, fix: string): Promise<BootkeelError> => {
    const evidence = await ask(object, (client, live) => diagnose(client, live, addon.secret)).catch(() => []);
    const { name, where } = addon;
    return new BootkeelError("addon.not-ready", `addon ${name}: ${message}`, { where, evidence, fix });
  };
  const lacking = async (resources: Resources, object: KubeObject): Promise<string | undefined> => {
    const live = await resources.get(object);
    if (!live && (await resources.isHidden(object))) return silence(object);
    if (!live || !hasFailed(live)) return live && reasonOf(live, absent);
    const fix = "Mend the cause and apply again, which runs it anew.";
    throw await failure(object, `${objectKey(object)} has failed`, fix);
  };
  const giveUp = (reason: string, patience: string, object: KubeObject): Promise<BootkeelError> =>
    failure(object, `no progress in ${patience}: ${reason}`, `Mend the cause, or set wait: false. ${MORE_PATIENCE}`);
  await settleAll(context, objects, lacking, giveUp, (object) => ask(object, isPulling));
}

function silence(object: ObjectReference): string {
  return `${objectKey(object)} cannot be seen, since ${object.apiVersion} does not answer`;
}

/** Asks for the object's deletion, with its pods, and says so while it is still there. */
export async function whyNotDeleted(resources: Resources, reference: ObjectReference): Promise<string | undefined> {
  const found = await resources.locate(reference);
  if (!found) return (await resources.isHidden(reference)) ? silence(reference) : undefined;
  await resources.client.delete(withQuery(found.path, { propagationPolicy: "Background" }));
  return (await resources.client.get(found.path)) ? `${objectKey(reference)} is still being deleted` : undefined;
}

export function deleteAll(context: StepContext<ClusterRun>, objects: readonly ObjectReference[]): Promise<void> {
  const giveUp = (reason: string, patience: string): BootkeelError =>
    new BootkeelError("addon.not-deleted", `no progress in ${patience}: ${reason}`, {
      fix: `\`kubectl describe\` shows any finalizer that holds it. ${MORE_PATIENCE}`,
    });
  return settleAll(context, objects, whyNotDeleted, giveUp);
}
