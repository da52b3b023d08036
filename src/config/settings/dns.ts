import { splitHostPort } from "../../net/address.ts";
import { conflictsIn, type Finding } from "../checks/check.ts";
import { type Cluster, dnsAddress } from "../cluster.ts";
import type { Path, Problem } from "../problem.ts";

export function isWithin(name: string, domain: string): boolean {
  return `.${name}`.endsWith(`.${domain}`);
}

export function dnsProblems(cluster: Cluster): Problem[] {
  return conflictsIn(["network", "dns"], findings(cluster));
}

function* findings(cluster: Cluster): Iterable<Finding<Path>> {
  const { clusterDomain, dns } = cluster.network;
  const { upstreams = [], stubDomains = {}, hosts = {}, corefile, directives } = dns ?? {};
  const forwards = Object.entries(stubDomains).map(([domain, servers]) => [["stubDomains", domain], servers] as const);
  for (const [path, servers] of [[["upstreams"], upstreams] as const, ...forwards]) {
    const loop = servers.find((server) => {
      const { host, port = 53 } = splitHostPort(server);
      return /^(127\.|0\.0\.0\.0$|::1?$)/.test(host) || (host === dnsAddress(cluster) && port === 53);
    });
    if (loop)
      yield [path, `holds ${loop}, which for CoreDNS is CoreDNS itself`, "Give an address that pods can reach."];
  }
  const isClusters = (name: string): boolean =>
    name === clusterDomain || ["svc", "pod"].some((part) => isWithin(name, `${part}.${clusterDomain}`));
  for (const [key, names] of Object.entries({ stubDomains, hosts })) {
    for (const name of Object.keys(names).filter(isClusters)) {
      const fix = "Use a name outside network.clusterDomain.";
      yield [[key, name], "would hide the names of the cluster's own Services", fix];
    }
  }
  for (const [key, text = ""] of Object.entries({ corefile, directives })) {
    const lines = outermostLines(text);
    if (!lines) yield [[key], "has braces that do not pair up", "Close each { with a } on a line of its own."];
    const problem = lines
      ?.map((line) => (key === "corefile" ? blockProblem(line, stubDomains) : directiveProblem(line, hosts)))
      .find(Boolean);
    if (problem) yield [[key], ...problem];
  }
}

/** The lines that are in no block, without comments and quoted text. Undefined if the braces do not pair up. */
function outermostLines(text: string): string[] | undefined {
  const lines: string[] = [];
  let depth = 0;
  for (const line of text
    .replace(/"(?:[^"\\]|\\.)*"|#.*/g, (found) => (found.startsWith("#") ? "" : '""'))
    .split("\n")) {
    const words = line.trim().split(/\s+/).filter(Boolean);
    if (depth === 0 && words.length > 0) lines.push(words.join(" "));
    for (const word of words) {
      depth += Number(word === "{") - Number(word === "}");
      if (depth < 0) return undefined;
    }
  }
  return depth === 0 ? lines : undefined;
}

function blockProblem(line: string, stubDomains: object): [string, string] | undefined {
  if (line.startsWith("import ")) return undefined;
  if (!line.includes(" {")) {
    return [
      `holds "${line}", which begins no server block`,
      "Put a directive for the main block in network.dns.directives.",
    ];
  }
  const zones = line
    .replace(/ \{.*/, "")
    .split(/[ ,]+/)
    .map((zone) => zone.toLowerCase().replace(/^dns:\/\/|\.?(:53)?$/g, ""));
  const twice = zones.find((zone) => zone === "" || Object.hasOwn(stubDomains, zone));
  if (twice === undefined) return undefined;
  return [
    `has a second server block for "${twice || "."}"`,
    "Keep one. Add to the main block with network.dns.directives.",
  ];
}

function directiveProblem(line: string, hosts: object): [string, string] | undefined {
  const [plugin = ""] = line.split(" ");
  if (/[.:]/.test(plugin)) return [`holds the server block ${plugin}`, "Put it in network.dns.corefile."];
  const isOurs = /^(errors|health|ready|kubernetes|prometheus|forward|cache|loop|loadbalance)$/.test(plugin);
  if (!isOurs && !(plugin === "hosts" && Object.keys(hosts).length > 0)) return undefined;
  return [
    `holds ${plugin}, which the main block has already`,
    "Remove it. Forwarding is set by upstreams and stubDomains.",
  ];
}
