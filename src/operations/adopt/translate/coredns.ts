import { matcher, type Selector } from "../../../kube/selector.ts";
import { objectAt, objectsAt, textAt } from "../kubeadm/documents.ts";
import type { Survey } from "../survey/types.ts";
import { corefileSettings } from "./corefile.ts";
import { type Findings, refusal, unresolved } from "./findings.ts";
import { usually } from "./flags.ts";
import { USUAL_COREDNS } from "./usual-pods.ts";
import { type UsualWorkload, workloadSettings } from "./workloads.ts";

const USUAL: UsualWorkload = {
  key: "coreDNS",
  program: "coredns",
  pod: USUAL_COREDNS,
  flags: { conf: usually("/etc/coredns/Corefile") },
  volumes: ["config-volume"],
  dataKeys: ["Corefile"],
};

const SERVICE = "kube-system/kube-dns";

/** `address` is where Bootkeel has cluster DNS. */
export function* dnsSettings({ objects, services, budgets }: Survey, domain: string, address: string): Findings {
  const [deployment, configMap] = [objects["Deployment/coredns"], objects["ConfigMap/coredns"]];
  // A Service's address cannot change, and running pods have this one in their resolv.conf.
  const misplaced = services.find(({ name, clusterIP }) => (name === SERVICE) !== (clusterIP === address));
  if (misplaced) {
    const message = `the Service ${misplaced.name} is at ${misplaced.clusterIP}, and Bootkeel has ${SERVICE} at ${address}`;
    yield refusal(undefined, message, "Make that Service again under another name or at another address first.");
  }
  const service = objects["Service/kube-dns"];
  const isPlain =
    textAt(service, "spec.type") === "ClusterIP" &&
    JSON.stringify(objectAt(service, "spec.selector")) === '{"k8s-app":"kube-dns"}' &&
    objectsAt(service, "spec.ports").every(
      ({ port, targetPort }) => port === targetPort && (port === 53 || port === 9153),
    );
  if (!service || !deployment) {
    yield unresolved(
      "Cluster DNS is not kubeadm's Deployment coredns and Service kube-dns. Bootkeel would add its own.",
    );
  } else if (!isPlain) {
    yield unresolved(
      "The Service kube-dns has another type, selector or ports than kubeadm's, which Bootkeel would set.",
    );
  }
  for (const budget of budgets) {
    const selector = objectAt(budget, "spec").selector as Selector | undefined;
    if (!selector || !matcher(selector)({ "k8s-app": "kube-dns" })) continue;
    const why = "Bootkeel gives CoreDNS one of its own, and a pod that has two cannot be evicted.";
    yield unresolved(`Delete the PodDisruptionBudget ${textAt(budget, "metadata.name")} in kube-system. ${why}`);
  }
  if (!deployment) return;
  const { replicas = 2 } = objectAt(deployment, "spec");
  yield* workloadSettings(USUAL, deployment, configMap, Number(replicas) > 2 ? { replicas } : {});
  yield* corefileSettings(textAt(configMap, "data.Corefile") ?? "", domain);
}
