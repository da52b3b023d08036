import pLimit from "p-limit";
import type { BootkeelError } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import type { JsonObject } from "../../base/json.ts";
import { deadWebhook, newPod, type Rehearsal, strictWebhooks } from "../../kube/admission.ts";
import type { KubeClient } from "../../kube/client.ts";
import { warningsFor } from "../../kube/drain/forecast.ts";
import { keepsEmptyDir, ownerOf, podName, podsToEvict, unmanagedRefusal } from "../../kube/drain/pods.ts";
import { newNode } from "../../kube/node-shape.ts";
import type { KubeObject } from "../../kube/objects.ts";
import type { Node, Pod } from "../../kube/types.ts";
import { type Desired, objectKey } from "../desired.ts";
import type { Observed } from "../observed.ts";
import type { Connections } from "../run/connections.ts";
import type { Step } from "../step.ts";

const DRY_RUNS_AT_ONCE = 32;

/** The trouble that a plan's steps would meet in the cluster as it is now. */
export interface Forecast {
  /** Why the steps must not begin. */
  readonly refusal?: BootkeelError;
  /** For the plan, which so also names what a run would refuse. */
  readonly warnings: readonly string[];
  readonly lostEmptyDirs?: readonly string[];
}

interface Proposal {
  readonly desired: Desired;
  readonly observed: Observed;
  readonly steps: readonly Step[];
}

/** Looks at the pods that the steps would evict or replace. It only reads, and makes dry runs. */
export async function forecastTrouble(
  connections: Connections,
  { desired, observed, steps }: Proposal,
  task: Task,
): Promise<Forecast> {
  const drained = steps.flatMap(({ action, machine }) => (action.kind === "drain" && machine) || []);
  const applied = new Set(
    steps.flatMap(({ action }) =>
      action.kind === "applyObjects" || action.kind === "takeObjects" ? action.objects.map(objectKey) : [],
    ),
  );
  const replaced = systemPods(desired.objects.filter((object) => applied.has(objectKey(object))));
  if (!observed.api || drained.length + replaced.length === 0) return { warnings: [] };

  return connections.withApi(async (client) => {
    const pods = await podsToEvict(client, drained);
    const leaving = desired.leaving.map(({ name }) => name);
    const [ofDrains, ofSystem, ofEvicted] = await Promise.all([
      warningsFor(client, pods, { leaving, coming: shapedNodes(desired, steps) }),
      firstDeadWebhook(client, replaced),
      firstDeadWebhook(client, replacementsFor(pods)),
    ]);
    const refusals = [unmanagedRefusal(pods), mayCureWebhooks(steps) ? undefined : ofSystem].filter(
      (each) => each !== undefined,
    );
    // A drain may be what moves a webhook's server off a sick machine, so it is only warned of.
    const risk = ofSystem ?? ofEvicted;
    const warnings = [
      ...refusals.map((each) => `This plan cannot run: ${asText(each)}`),
      ...(risk && !refusals.includes(risk) ? [`This plan may stop midway: ${asText(risk)}`] : []),
      ...ofDrains,
    ];
    return { refusal: refusals[0], warnings, lostEmptyDirs: pods.filter(keepsEmptyDir).map(podName) };
  }, task.signal);
}

/** New pods of these objects' DaemonSets and Deployments. */
export function systemPods(objects: readonly KubeObject[]): Rehearsal[] {
  type Workload = {
    readonly template: { readonly metadata?: { readonly labels?: JsonObject }; readonly spec: JsonObject };
  };
  return objects
    .filter(({ kind }) => kind === "DaemonSet" || kind === "Deployment")
    .map(({ metadata: { name, namespace = "" }, spec }) => {
      const { template } = spec as Workload;
      return newPod(`new pods of ${name}`, namespace, { labels: template.metadata?.labels, spec: template.spec });
    });
}

/** Once one has failed no more are tried, since each may take its whole time-out. */
export async function firstDeadWebhook(
  client: KubeClient,
  rehearsals: readonly Rehearsal[],
): Promise<BootkeelError | undefined> {
  const configurations = rehearsals.length > 0 ? await strictWebhooks(client) : [];
  if (configurations.length === 0) return undefined;
  let hasFailed = false;
  const found = await pLimit(DRY_RUNS_AT_ONCE).map(rehearsals, async (rehearsal) => {
    const error = hasFailed ? undefined : await deadWebhook(client, configurations, rehearsal);
    hasFailed ||= error !== undefined;
    return error;
  });
  return found.find(Boolean);
}

/** One for each namespace, which is what webhooks are most often scoped by. */
function replacementsFor(pods: readonly Pod[]): Rehearsal[] {
  const samples = new Map(pods.filter(ownerOf).map((pod) => [pod.metadata.namespace ?? "", pod]));
  return [...samples].map(([namespace, { metadata, spec }]) =>
    newPod(`new pods in ${namespace}`, namespace, { labels: metadata.labels, spec }),
  );
}

/** A webhook may be down for the very fault that these steps mend, and refusing them would leave no way out. */
function mayCureWebhooks(steps: readonly Step[]): boolean {
  // What a takeover starts is new to the machines, and was no webhook's lack.
  if (steps.some(({ action }) => action.kind === "takeObjects")) return false;
  const drainedAt = (machine: string | undefined): number =>
    steps.findIndex((step) => step.machine === machine && step.action.kind === "drain");
  return steps.some(({ action, machine }, index) => {
    if (action.kind === "start") return action.components.some(({ how }) => how === "start");
    return action.kind === "uncordon" && (drainedAt(machine) < 0 || drainedAt(machine) > index);
  });
}

function shapedNodes({ inventory }: Desired, steps: readonly Step[]): Node[] {
  const names = steps.flatMap(({ action }) => (action.kind === "shapeNodes" ? action.names : []));
  return inventory?.machines.filter(({ name }) => names.includes(name)).map((entry) => newNode(entry) as Node) ?? [];
}

function asText({ message, evidence, fix }: BootkeelError): string {
  return `${message} (${evidence.join(", ")}). ${fix}`;
}
