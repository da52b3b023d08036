import { parse } from "yaml";
import { isJsonObject, type JsonObject } from "../../base/json.ts";
import type { Machine } from "../../config/machine.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { scheduler } from "../components/api-client.ts";
import { apiServer } from "../components/apiserver.ts";
import { controllerManager } from "../components/controller-manager.ts";
import { withEnvironment } from "../components/static-pod.ts";
import type { Context } from "../context.ts";
import { type Component, type Manifest, REVISION_VARIABLE } from "../machine-config.ts";
import { systemObject } from "../manifests/objects.ts";
import { roleLabel } from "../node.ts";
import { HOSTED_LABEL, HOSTED_REVISION } from "./names.ts";

type Container = JsonObject & { readonly name: string; readonly command: string[]; readonly env: JsonObject[] };
type PodSpec = JsonObject & { readonly containers: readonly Container[] };
type StaticPod = { readonly metadata: KubeObject["metadata"]; readonly spec: PodSpec };

/** The control plane's workloads, made from the very manifests of its static pods. Nothing in static mode. */
export function selfHostedManifests(context: Context): Manifest[] {
  const [first] = context.controllers;
  if (context.cluster.controlPlane.mode !== "selfHosted" || !first) return [];
  const objects = [apiServer, controllerManager, scheduler].flatMap((render) => {
    const component = render(context, first);
    return [daemonSet(component, first), budget(component, context.controllers.length)];
  });
  return [{ name: "control-plane", objects }];
}

function selectorOf({ name }: Component): Record<string, string> {
  return { component: name, [HOSTED_LABEL]: "true" };
}

function daemonSet(component: Component, renderedFor: Machine): KubeObject {
  const { name, files } = component;
  const variables = { [REVISION_VARIABLE]: `${name}:${HOSTED_REVISION}` };
  const { metadata, spec } = withEnvironment(parse(String(files.at(-1)?.content)), name, variables) as StaticPod;
  const selector = selectorOf(component);
  const template = {
    metadata: { labels: { ...metadata.labels, ...selector }, annotations: metadata.annotations },
    spec: {
      ...spec,
      containers: spec.containers.map((each) =>
        each.name === name ? forAnyController(besideAnother(each), renderedFor) : each,
      ),
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      nodeSelector: { [roleLabel("control-plane")]: "", [HOSTED_LABEL]: "true" },
      tolerations: [{ operator: "Exists" }],
    },
  };
  // A new pod starts beside the old one, on the same port, so one that crashes replaces nothing.
  const updateStrategy = { type: "RollingUpdate", rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } };
  const body = { spec: { selector: { matchLabels: selector }, updateStrategy, template } };
  return systemObject("apps/v1", "DaemonSet", name, body, selector);
}

/**
 * Either of two pods may answer a probe of the port that they share. So a new pod is not probed until it has run for a
 * while, and the old pod, which is deleted as soon as it is not Ready, outlasts the new one's answers as that starts.
 * `minReadySeconds` cannot do the waiting: in a surge, the DaemonSet controller can lose its one timer and stall.
 */
function besideAnother(container: Container): Container {
  const { readinessProbe } = container;
  if (!isJsonObject(readinessProbe)) return container;
  return { ...container, readinessProbe: { ...readinessProbe, initialDelaySeconds: 10, failureThreshold: 30 } };
}

/** Keys and certificates are at the same paths everywhere, so controllers' pods differ only in their address. */
function forAnyController(container: Container, { address }: Machine): JsonObject {
  const own = `--advertise-address=${address}`;
  return {
    // Owning the field lets `apply` take back arguments that were added with kubectl.
    args: [],
    ...container,
    command: container.command.map((word) => (word === own ? "--advertise-address=$(HOST_IP)" : word)),
    env: [{ name: "HOST_IP", valueFrom: { fieldRef: { fieldPath: "status.hostIP" } } }, ...container.env],
  };
}

/** A DaemonSet has no scale, so its budget can only be a whole number of pods that must stay. */
function budget(component: Component, controllers: number): KubeObject {
  const spec = {
    minAvailable: Math.max(1, controllers - 1),
    unhealthyPodEvictionPolicy: "AlwaysAllow",
    selector: { matchLabels: selectorOf(component) },
  };
  return systemObject("policy/v1", "PodDisruptionBudget", component.name, { spec });
}
