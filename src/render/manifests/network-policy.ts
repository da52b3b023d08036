import type { Cluster } from "../../config/cluster.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { rule } from "../addons/parts.ts";
import { SUBJECTS } from "../leaves.ts";
import { clusterGrant } from "./objects.ts";

/** What the agents must read to enforce NetworkPolicy. */
export function policyGrant({ network }: Cluster): KubeObject[] {
  if (network.provider !== "builtin") return [];
  const verbs = ["list", "watch"];
  return clusterGrant("bootkeel:network-policy", { kind: "Group", name: SUBJECTS.agents }, [
    rule("networking.k8s.io", "networkpolicies", verbs),
    rule("", "pods namespaces", verbs),
  ]);
}
