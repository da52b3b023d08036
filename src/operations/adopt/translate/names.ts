import type { X509Certificate } from "node:crypto";
import { itemsOf } from "../../../config/settings/policy.ts";
import { canonicalAddress, splitHostPort } from "../../../net/address.ts";
import { nthAddress, tryParseCidr } from "../../../net/cidr.ts";
import { addressesOf } from "../kubeadm/nodes.ts";
import { flagFile, flagOf, staticPodOf } from "../kubeadm/static-pods.ts";
import type { SurveyedNode } from "../survey/types.ts";
import { essential, type Findings, setting, unresolved } from "./findings.ts";
import { certificatesIn } from "./trust.ts";

function namesIn(certificate: X509Certificate | undefined): string[] {
  return (certificate?.subjectAltName ?? "").split(", ").flatMap((entry) => {
    const [, name] = /^(?:DNS|IP Address):(.+)$/.exec(entry) ?? [];
    return name ? [canonicalAddress(name) ?? name.toLowerCase()] : [];
  });
}

/** The endpoint, and the names in servers' certificates that Bootkeel would not put there by itself. */
export function* nameSettings(
  controllers: readonly SurveyedNode[],
  endpoint: string | undefined,
  domain: string,
): Findings {
  const sans = new Set<string>();
  for (const { node, machine } of controllers) {
    const { name } = node.metadata;
    const own = [name, ...addressesOf(node), "localhost", "127.0.0.1", "::1"];
    const [apiServer, etcd] = [staticPodOf(machine, "apiServer"), staticPodOf(machine, "etcd")];
    const services = itemsOf(flagOf(apiServer, "service-cluster-ip-range") ?? "").filter(tryParseCidr);
    const usual = [
      ...own,
      ...["", ".default", ".default.svc", `.default.svc.${domain}`].map((suffix) => `kubernetes${suffix}`),
      ...services.map((range) => nthAddress(range, 1)),
      endpoint && splitHostPort(endpoint.toLowerCase()).host,
    ];
    const [serving] = certificatesIn(flagFile(apiServer, "tls-cert-file"));
    if (!serving) yield unresolved(`${name}: the API server's certificate cannot be read. Set controlPlane.sans.`);
    for (const each of namesIn(serving)) if (!usual.includes(each)) sans.add(each);
    const extra = namesIn(certificatesIn(flagFile(etcd, "cert-file"))[0]).filter((each) => !own.includes(each));
    if (extra.length > 0) {
      yield unresolved(`${name}: etcd's certificate would lose ${extra.join(", ")}. Its clients must use ${own[1]}.`);
    }
  }
  if (endpoint) yield essential("controlPlane.endpoint", endpoint, "Whatever serves it now must go on doing so.");
  if (sans.size > 0) yield setting("controlPlane.sans", [...sans].sort());
}
