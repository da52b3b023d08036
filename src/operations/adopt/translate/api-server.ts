import { isTrue, itemsOf } from "../../../config/settings/policy.ts";
import { canonicalAddress } from "../../../net/address.ts";
import { PORTS } from "../../../render/ports.ts";
import { documentIn } from "../kubeadm/documents.ts";
import { addressesOf } from "../kubeadm/nodes.ts";
import { flagFile, flagOf, type StaticPod } from "../kubeadm/static-pods.ts";
import type { Survey, SurveyedNode } from "../survey/types.ts";
import { essential, type Findings, loosened, note, refusal, setting, some, unresolved } from "./findings.ts";

const FLAGS = "components.apiServer.flags";

/** What one API server's flags mean for the keys that stand in their place. */
export function* apiServerSettings(pod: StaticPod, { node }: SurveyedNode, survey: Survey, domain: string): Findings {
  yield* listening(pod, addressesOf(node)[0]);
  yield* admission(pod, survey);
  yield* auditing(pod);
  yield* tokens(pod, domain);
  if (isTrue(flagOf(pod, "enable-bootstrap-token-auth") ?? "")) {
    yield note("kubeadm's join tokens stop working. To add a machine, put it in the file and apply.");
  }
  if (!pod.flags["tls-cipher-suites"]) {
    yield note("With TLS 1.2, the API server and kubelets take only ECDHE with AES-GCM.");
  }
  if (!pod.flags.profiling) yield note("The control plane's /debug/pprof is turned off.");
}

function* listening(pod: StaticPod, address: string | undefined): Findings {
  const { label } = pod.machine;
  const [port = `${PORTS.api}`, advertised] = [flagOf(pod, "secure-port"), flagOf(pod, "advertise-address")];
  if (port !== `${PORTS.api}`) {
    const fix = `Move it to ${PORTS.api} first. A balancer in front of it can keep port ${port} for clients.`;
    yield refusal(label, `its API server listens on port ${port}, and Bootkeel's listen on ${PORTS.api}`, fix);
  }
  if (advertised && canonicalAddress(advertised) !== address) {
    const message = `its API server advertises ${advertised}, and its Node has the address ${address}`;
    yield refusal(label, message, `Bootkeel uses one address for both. Give its kubelet --node-ip=${advertised}.`);
  }
}

function* admission(pod: StaticPod, { services }: Survey): Findings {
  const path = "security.podSecurity.level";
  yield pod.flags["admission-control-config-file"]
    ? setting(path, "privileged", "Your admission-control-config-file decides in its place.")
    : loosened(
        path,
        "privileged",
        "Any pod may run where its namespace sets no level.",
        "See what would be refused with `kubectl label --dry-run=server --overwrite ns --all " +
          "pod-security.kubernetes.io/enforce=baseline`, list those namespaces in exemptNamespaces, and remove this.",
      );
  const plugins = (pod.flags["enable-admission-plugins"] ?? []).flatMap(itemsOf);
  if (!plugins.includes("NodeRestriction")) {
    yield unresolved("kube-apiserver runs without NodeRestriction, which Bootkeel always turns on.");
  }
  if (plugins.includes("DenyServiceExternalIPs")) return;
  const users = services.filter(({ hasExternalIPs }) => hasExternalIPs).map(({ name }) => name);
  yield users.length > 0
    ? loosened(
        "security.allowExternalIPs",
        true,
        `Used by ${some(users)}.`,
        "Make those Services of type LoadBalancer or NodePort, and remove this.",
      )
    : note("Services can no longer set externalIPs, which none does now. security.allowExternalIPs allows it.");
}

function* auditing(pod: StaticPod): Findings {
  if (pod.flags["audit-policy-file"]) {
    const { apiVersion: _version, kind, ...policy } = documentIn(flagFile(pod, "audit-policy-file")) ?? {};
    yield kind === "Policy"
      ? setting("security.auditPolicy", policy)
      : unresolved("kube-apiserver's --audit-policy-file cannot be read as a Policy. Put it in security.auditPolicy.");
  }
  if (!pod.flags["audit-log-path"]) {
    yield note("API servers keep an audit log of up to 1.1 GB, in /var/log/kubernetes/audit.");
    return;
  }
  for (const name of ["audit-log-maxage", "audit-log-maxbackup"]) {
    if (pod.flags[name]) continue;
    yield loosened(`${FLAGS}.${name}`, "0", "No old audit log is deleted.", "Remove this, for 30 days or 10 files.");
  }
}

function* tokens(pod: StaticPod, domain: string): Findings {
  const [signs, ...accepted] = pod.flags["service-account-issuer"] ?? [];
  if (signs && (accepted.length > 0 || signs !== `https://kubernetes.default.svc.${domain}`)) {
    yield essential("security.serviceAccountIssuer", signs);
  }
  if (accepted.length > 0) yield essential(`${FLAGS}.service-account-issuer`, accepted);
  if (pod.flags["service-account-extend-token-expiration"]) return;
  yield loosened(
    `${FLAGS}.service-account-extend-token-expiration`,
    "true",
    "A pod that never reads its token again can use it for a year.",
    "Remove this once the API servers' metric serviceaccount_stale_tokens_total stays at 0.",
  );
}
