import { AUTOSCALERS, newestFor } from "../../config/versions.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { READ, rule } from "../addons/parts.ts";
import { type Access, controllerDeployment, grants } from "./pods.ts";

/** The cluster autoscaler for AWS, which finds the groups and their limits by their tags. */
export function autoscaler(access: Access, tag: string, kubernetes: string): KubeObject[] {
  const { name } = access;
  const container = {
    name,
    image: newestFor(AUTOSCALERS, kubernetes),
    command: ["/cluster-autoscaler"],
    args: [
      "--cloud-provider=aws",
      `--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/${tag}`,
      "--expander=least-waste",
      // It is on the controller's own network.
      "--address=127.0.0.1:8085",
    ],
    ...access.container,
  };
  const everywhere = [
    rule("", "nodes", [...READ, "update"]),
    rule("", "pods/eviction", ["create"]),
    rule("", "pods/status", ["update"]),
    rule("", "events", ["create", "patch"]),
    // All that the scheduler, which it imitates, goes by.
    rule("", "namespaces pods services replicationcontrollers persistentvolumeclaims persistentvolumes", READ),
    rule("apps", "daemonsets replicasets statefulsets", READ),
    rule("batch", "jobs cronjobs", READ),
    rule("policy", "poddisruptionbudgets", READ),
    rule("storage.k8s.io", "storageclasses csinodes csidrivers csistoragecapacities volumeattachments", READ),
    rule("resource.k8s.io", "deviceclasses resourceclaims resourceslices", READ),
  ];
  const own = [
    rule("", "configmaps", [...READ, "create"]),
    { ...rule("", "configmaps", ["update", "delete"]), resourceNames: ["cluster-autoscaler-status"] },
  ];
  return [...grants(name, everywhere, own), controllerDeployment(access, [container])];
}
