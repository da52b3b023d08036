import type { KubeObject } from "../../kube/objects.ts";
import { READ, rule } from "../addons/parts.ts";
import type { Context } from "../context.ts";
import { INVENTORY } from "../inventory.ts";
import { SUBJECTS } from "../leaves.ts";
import { clusterBinding, clusterGrant, type Subject, systemGrant } from "./objects.ts";

const CERTIFICATES = "certificates.k8s.io";
const KUBELET_SIGNERS = ["kubernetes.io/kube-apiserver-client-kubelet", "kubernetes.io/kubelet-serving"];

/** The stock bindings that approve kubelets' requests unseen are left out: the agent checks each one. */
export function rbac({ credentials }: Context): KubeObject[] {
  const user = (name: string): Subject => ({ kind: "User", name });
  return [
    clusterBinding("bootkeel:installer", "cluster-admin", user(SUBJECTS.installer)),
    clusterBinding("bootkeel:admin", "cluster-admin", user(credentials.adminUser)),
    clusterBinding("bootkeel:kubelet-api", "system:kubelet-api-admin", user(SUBJECTS.kubeletClient)),
    ...systemGrant(SUBJECTS.agents, { kind: "Group", name: SUBJECTS.agents }, [
      rule("", "configmaps", READ, [INVENTORY.name]),
    ]),
    ...clusterGrant(SUBJECTS.approver, user(SUBJECTS.approver), [
      rule(CERTIFICATES, "certificatesigningrequests", READ),
      rule(CERTIFICATES, "certificatesigningrequests/approval", ["update"]),
      rule(CERTIFICATES, "signers", ["approve"], KUBELET_SIGNERS),
    ]),
    ...clusterGrant(SUBJECTS.nodes, user(SUBJECTS.nodes), [rule("", "nodes", [...READ, "patch"])]),
  ];
}
