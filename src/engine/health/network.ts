import { jsonObjectIn } from "../../base/json.ts";
import { quoteAll } from "../../base/shell.ts";
import { type Cluster, dnsAddress, listOf } from "../../config/cluster.ts";
import { ANSWER_MS } from "../../host/deadline.ts";
import type { Host } from "../../host/host.ts";
import { familyOf } from "../../net/address.ts";
import { nthAddress } from "../../net/cidr.ts";
import { NETWORK_REPORT_PATH, type NetworkReport } from "../../render/host/network-report.ts";
import { UNITS } from "../../render/paths.ts";
import { withNode } from "../machine/scripts.ts";
import type { Finding } from "./finding.ts";

const STALE_REPORT_SECONDS = 90;

/** Connects to a Service, and resolves a name from several sockets, since each may be sent to another endpoint. */
export const SERVICE_QUERY = `const [service, port, server, name, type] = process.argv.slice(1);
const pending = new Map([["service", 1], ["dns", 6]]);
function settle(what, error) {
  if (!pending.has(what)) return;
  if (error) console.log(what + " " + error.code);
  if (error || pending.get(what) === 1) pending.delete(what); else pending.set(what, pending.get(what) - 1);
  if (pending.size === 0) process.exit();
}
setTimeout(() => [...pending.keys()].forEach((what) => settle(what, { code: "ETIMEDOUT" })), 3500);
require("net").connect(port, service, () => settle("service")).on("error", (error) => settle("service", error));
for (let left = pending.get("dns"); left > 0; left--) {
  const resolver = new (require("dns").Resolver)({ timeout: 1000, tries: 3 });
  resolver.setServers([server]);
  resolver.resolve(name, type, (error) => settle("dns", error));
}`;

/** Whether a machine reaches a Service and resolves a name, and whether its agent keeps its routes and rules in place. */
export async function networkFindings(host: Host, machine: string, cluster: Cluster): Promise<Finding[]> {
  const { serviceCIDR, clusterDomain, kubeProxyReplacement } = cluster.network;
  const [service, dns] = [nthAddress(listOf(serviceCIDR)[0] ?? "", 1), dnsAddress(cluster)];
  const query = [service, "443", dns, `kubernetes.default.svc.${clusterDomain}`, familyOf(dns) === 4 ? "A" : "AAAA"];
  const script = `${withNode(quoteAll(["-e", SERVICE_QUERY, ...query]))}
if written=$(stat -c %Y ${NETWORK_REPORT_PATH}); then
  echo "age $(($(date +%s) - written))"; echo "report $(tr -d '\\n' < ${NETWORK_REPORT_PATH})"
fi`;
  const { stdout } = await host.run(script, { timeoutMs: ANSWER_MS });
  const said = (tag: string): string | undefined => new RegExp(`^${tag} (.*)$`, "m").exec(stdout)?.[1];

  const findings: Finding[] = [];
  if (said("service")) {
    findings.push({
      problem: `it cannot reach the Service kubernetes at ${service} (${said("service")})`,
      fix: kubeProxyReplacement ? "See the pod network's pod there." : `See \`bootkeel logs kube-proxy ${machine}\`.`,
    });
  } else if (said("dns")) {
    findings.push({
      problem: `cluster DNS does not answer it at ${dns} (${said("dns")})`,
      fix: "See `bootkeel logs coredns`. If CoreDNS is well, check that machines reach each other's pods.",
    });
  }
  if (Number(said("age")) > STALE_REPORT_SECONDS) {
    const fix = `Restart it with \`bootkeel ssh ${machine} -- sudo systemctl restart ${UNITS.agent}\`.`;
    findings.push({ problem: "its agent has stopped looking after the network", fix });
  } else {
    const report = jsonObjectIn(said("report") ?? "") as NetworkReport | undefined;
    const fix = `See \`bootkeel logs agent ${machine}\`.`;
    for (const { subject, message } of report?.problems ?? [])
      findings.push({ problem: `${subject}: ${message}`, fix });
  }
  return findings;
}
