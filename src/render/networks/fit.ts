import { sha256 } from "../../base/digest.ts";
import { BadInput, type BootkeelError } from "../../base/errors.ts";
import type { JsonObject } from "../../base/json.ts";
import { listOf, type Network } from "../../config/cluster.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { type Family, familyOf } from "../../net/address.ts";
import { withPatch } from "../patch.ts";
import { variables } from "../pod.ts";
import { PORTS } from "../ports.ts";

export interface Container extends JsonObject {
  readonly name: string;
  readonly args?: readonly string[];
}

interface PodSpec extends JsonObject {
  readonly hostNetwork?: boolean;
  readonly containers: readonly Container[];
  readonly initContainers?: readonly Container[];
}

/** Patches by `Kind/name`. Each is given the object as upstream wrote it. */
export type Fittings = Readonly<Record<string, (object: KubeObject) => JsonObject>>;

export function podRange({ podCIDR }: Network, family: Family): string | undefined {
  return listOf(podCIDR).find((range) => familyOf(range) === family);
}

export function podSpecOf(object: KubeObject): PodSpec | undefined {
  return (object.spec as { readonly template?: { readonly spec: PodSpec } } | undefined)?.template?.spec;
}

export function inPod(spec: JsonObject): JsonObject {
  return { spec: { template: { spec } } };
}

/** Upstream's objects with a provider's own fittings, and with those that all providers need. */
export function fitNetwork(provider: string, objects: readonly KubeObject[], fittings: Fittings): KubeObject[] {
  const unfit = (reason: string): BootkeelError =>
    new BadInput("network.unfit", `${provider}'s objects cannot be fitted to the cluster: ${reason}`, {
      fix: "If network.values renames or removes that object, leave those values out.",
    });
  const keyOf = ({ kind, metadata }: KubeObject): string => `${kind}/${metadata.name}`;
  const missing = Object.keys(fittings).find((key) => !objects.some((object) => keyOf(object) === key));
  if (missing) throw unfit(`there is no ${missing}`);

  const patch = (object: KubeObject, change: JsonObject | undefined): KubeObject =>
    change ? (withPatch(object, change, unfit) as KubeObject) : object;
  const own = objects.map((object) => patch(object, fittings[keyOf(object)]?.(object)));
  const settings = sha256(JSON.stringify(own.filter(({ kind }) => kind === "ConfigMap").map(({ data }) => data)));
  return own.map((object) => patch(object, workloadPatch(object, settings)));
}

function workloadPatch(object: KubeObject, settings: string): JsonObject | undefined {
  const pod = podSpecOf(object);
  if (!pod?.hostNetwork || object.kind === "Job") return undefined;
  // The API's Service address may be waiting for this very pod.
  const env = variables({ KUBERNETES_SERVICE_HOST: "127.0.0.1", KUBERNETES_SERVICE_PORT: PORTS.balancer });
  const withEnv = (containers?: readonly Container[]): JsonObject[] | undefined =>
    containers?.map(({ name }) => ({ name, env }));
  const spec = {
    containers: withEnv(pod.containers),
    initContainers: withEnv(pod.initContainers),
    // A node without it is never Ready, whatever its taints.
    ...(object.kind === "DaemonSet" && { tolerations: [{ operator: "Exists" }] }),
  };
  return { spec: { template: { metadata: { annotations: { "bootkeel.io/config": settings } }, spec } } };
}
