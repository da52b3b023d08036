import type { JsonObject } from "../../../base/json.ts";
import { valueAt } from "../../../config/settings/leaves.ts";
import type { Node } from "../../../kube/types.ts";
import { minorOf } from "../../../release/table.ts";
import { roleLabel } from "../../../render/node.ts";
import { PATHS } from "../../../render/paths.ts";
import { documentIn, isInside, objectsAt, textAt } from "../kubeadm/documents.ts";
import { kubeletOf } from "../kubeadm/kubelet.ts";
import { plainVersion } from "../kubeadm/nodes.ts";
import { manifestPath, POD_KEYS, POD_NAMES, staticPodOf } from "../kubeadm/static-pods.ts";
import type { MachineSurvey, SurveyedNode } from "../survey/types.ts";
import { type Findings, note, refusal, setting, unresolved } from "./findings.ts";

export const RESERVING_TAINT = `${roleLabel("control-plane")}:NoSchedule`;

const KUBELETS_LABELS = /^(beta\.)?kubernetes\.io\/(hostname|os|arch)$/;

/** Controllers put these on and take them off. */
const PASSING_TAINTS =
  /^(node\.(cloudprovider\.)?kubernetes\.io\/|node\.cilium\.io\/|\w+(Cluster|OfCluster)Autoscaler)/;

export function roleOf({ apiVersion }: SurveyedNode): "control-plane" | "worker" {
  return apiVersion === undefined ? "worker" : "control-plane";
}

export function taintsOn({ spec }: Node): string[] {
  return (spec?.taints ?? [])
    .filter(({ key }) => !PASSING_TAINTS.test(key))
    .map(({ key, value, effect }) => `${key}${value ? `=${value}` : ""}:${effect}`);
}

/** Labels that a controller keeps stay on the Node and out of the file, or the agent would undo its changes. */
export function* nodeSettings(surveyed: SurveyedNode, schedulable: boolean): Findings {
  const { node } = surveyed;
  const role = roleOf(surveyed);
  const controllers = objectsAt(node as JsonObject, "metadata.managedFields").filter(
    ({ manager }) => !/^(kubectl|kubeadm|kubelet)/.test(String(manager)),
  );
  for (const [key, value] of Object.entries(node.metadata.labels ?? {})) {
    const isKept = controllers.some(({ fieldsV1 }) => valueAt(fieldsV1, ["f:metadata", "f:labels", `f:${key}`]));
    const isUsual = KUBELETS_LABELS.test(key) || (key === roleLabel(role) && value === "");
    if (!isKept && !isUsual) yield setting(["labels", key], value);
  }
  const isImplied = role === "control-plane" && !schedulable;
  const taints = taintsOn(node).filter((taint) => !(isImplied && taint === RESERVING_TAINT));
  if (taints.length > 0) yield setting("taints", taints);
}

/** Whether a machine is what its Node says, and runs what Bootkeel can take over. */
export function* nodeFindings(surveyed: SurveyedNode, version: string): Findings {
  const { node, machine } = surveyed;
  const info = (field: string): string | undefined => textAt(node as JsonObject, `status.nodeInfo.${field}`);
  const { nodeName } = kubeletOf(machine);
  if (nodeName !== node.metadata.name && machine.kubelet.length > 0) {
    const fix = `If this is the right machine, give its kubelet --hostname-override=${node.metadata.name}.`;
    yield refusal(machine.label, `the machine that answers there calls itself ${nodeName}`, fix);
  }
  const runtime = info("containerRuntimeVersion");
  if (!runtime?.startsWith("containerd://")) {
    const fix = "Bootkeel needs containerd. Drain the machine and move it to that first.";
    yield refusal(machine.label, `its container runtime is ${runtime ?? "unknown"}`, fix, "adopt.runtime");
  }
  const kubelet = plainVersion(info("kubeletVersion"));
  if (minorOf(kubelet) !== minorOf(version)) {
    const message = `its kubelet is at ${kubelet}, and the control plane at ${version}`;
    yield refusal(machine.label, message, "Finish the upgrade with kubeadm first.", "adopt.version");
  } else if (kubelet !== version) yield note(`The kubelet goes from ${kubelet} to ${version}, the control plane's.`);
  if (machine.traits.includes("cni-uses-proxy-chain")) {
    const fix = "Take externalSetMarkChain out of the pod network's configuration first, or hostPorts will fail.";
    yield unresolved(`/etc/cni/net.d names KUBE-MARK-MASQ, a chain that kube-proxy no longer makes. ${fix}`);
  }
  yield* staticPods(machine, roleOf(surveyed) === "control-plane");
}

function* staticPods(machine: MachineSurvey, controls: boolean): Findings {
  for (const key of POD_KEYS) {
    const isThere = staticPodOf(machine, key) !== undefined;
    if (isThere === controls || (key === "etcd" && !machine.files[manifestPath(key)])) continue;
    const message = `it ${isThere ? "runs" : "has no readable manifest of"} ${POD_NAMES[key]}`;
    yield refusal(machine.label, message, "A machine must have the whole control plane, or none of it.");
  }
  for (const [path, { content }] of Object.entries(machine.files)) {
    if (!isInside(path, PATHS.manifests) || POD_KEYS.some((key) => manifestPath(key) === path)) continue;
    const pod = documentIn(content.reveal());
    const name = textAt(pod, "metadata.name");
    const rewritten = objectsAt(pod, "spec.volumes")
      .flatMap((volume) => textAt(volume, "hostPath.path") ?? [])
      .filter((hostPath) => /^\/etc\/kubernetes(\/?|\/[\w-]+\.conf)$/.test(hostPath));
    if (Object.values(POD_NAMES).some((each) => each === name)) {
      const message = `${path} is a second manifest of ${name}, and the kubelet may run either`;
      yield refusal(machine.label, message, "Move it out of that folder.");
    } else if (rewritten.length > 0) {
      const fix = "Give it a kubeconfig of its own first, above all if it serves the API's address.";
      yield unresolved(`The static pod ${name} mounts ${rewritten.join(", ")}, which Bootkeel replaces. ${fix}`);
    } else if (name) yield note(`The static pod ${name} stays as it is. A new machine gets it only through files.`);
  }
}
