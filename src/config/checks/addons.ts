import { durationMs } from "../../base/duration.ts";
import { spansOf, spansOverlap } from "../../net/span.ts";
import { type Addon, type Cluster, listOf, podFamilies } from "../cluster.ts";
import { isCloudType } from "../platforms/index.ts";
import type { Path, Problem } from "../problem.ts";
import { type Check, conflict, warning } from "./check.ts";

/** Helm's limit for a release's name. */
const LONGEST_NAME = 53;

const RESERVED = ["0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3", "::/64", "fe80::/10", "ff00::/8"];

export const addonChecks: readonly Check[] = [
  { needs: ["addons"], problems: addonProblems },
  { needs: ["addons", "platform", "network", "machines", "controlPlane"], problems: loadBalancerProblems },
];

function* addonProblems({ addons }: Cluster): Iterable<Problem> {
  const { custom = {}, ...builtin } = addons;
  const turnedOn = Object.entries(builtin).flatMap(([name, settings]) => (settings ? [name] : []));
  const known = [...turnedOn, ...Object.keys(custom)];
  for (const [name, addon] of Object.entries(custom)) {
    const path = ["addons", "custom", name];
    if (name.length > LONGEST_NAME) yield conflict(path, "has too long a name", `Use ${LONGEST_NAME} characters.`);
    yield* sourceProblems(path, addon);
    for (const other of addon.after?.filter((each) => !known.includes(each)) ?? []) {
      const fix = `The file's addons are ${known.join(", ")}.`;
      yield conflict([...path, "after"], `names ${other}, which is no addon of this file`, fix);
    }
    if (followedBy(custom, name).has(name)) {
      yield conflict([...path, "after"], `leads back to ${name}`, "Take one addon of the circle out of `after`.");
    }
  }
  if (addons.grafana && !addons.prometheus) {
    yield conflict(["addons", "grafana"], "has nothing to show without Prometheus", "Set addons.prometheus: true.");
  }
  if (addons.console?.host && !addons.ingress) {
    const fix = "Set addons.ingress: true, unless you run one of your own.";
    yield warning(["addons", "console", "host"], "needs an ingress controller", fix);
  }
  if (addons.servingCertificates && durationMs(addons.servingCertificates.lifetime) < durationMs("1h")) {
    yield conflict(["addons", "servingCertificates", "lifetime"], "is too short to be renewed", "Use 1h or more.");
  }
  for (const role of ["admins", "users", "viewers"] as const) {
    for (const group of addons.roles?.[role].filter((each) => /^(system|bootkeel):/.test(each)) ?? []) {
      const fix = "Name a group from your identity provider, with security.oidc.groupsPrefix before it.";
      yield conflict(["addons", "roles", role], `names ${group}, which machines and pods can be in`, fix);
    }
  }
}

function* sourceProblems(path: Path, addon: Addon): Iterable<Problem> {
  const { chart, manifests = [], objects = [] } = addon;
  if (!chart && manifests.length + objects.length === 0) {
    yield conflict(path, "has nothing to install", "Give it manifests, objects or a chart.");
  }
  for (const key of ["values", "valuesFiles", "secretValues"] as const) {
    if (addon[key] && !chart) yield conflict([...path, key], "has no effect without a chart", "Use patches.");
  }
  if (addon.podSecurity && !addon.namespace) {
    yield conflict([...path, "podSecurity"], "has no effect without a namespace", "Set namespace too.");
  }
  for (const [index, place] of manifests.entries()) {
    if (place.includes("://") && !(/^https?:/.test(place) && URL.canParse(place))) {
      yield conflict([...path, "manifests", index], "is not an http:// or https:// URL", "Give a URL or a path.");
    }
  }
  if (!chart) return;
  const where = [...path, "chart"];
  if (chart.repo && !chart.version) yield conflict(where, "needs a version", "`helm search repo` lists them.");
  if (/^oci:\/\/[^/]*@/.test(chart.repo ?? "")) {
    const fix = "Give the URL alone, and log in with `helm registry login`.";
    yield conflict([...where, "repo"], "holds a login", fix, "config.inline-secret");
  }
  if (chart.repo ? !/^\w[\w./-]*$/.test(chart.name) : chart.name.includes("://")) {
    const fix = "Write it like {repo: oci://registry.example.test/charts, name: shop, version: 1.2.3}.";
    yield conflict([...where, "name"], "is not a chart's name", fix);
  } else if (!chart.repo && chart.version) {
    yield conflict([...where, "version"], "has no effect on a chart from a path", "Set repo too, or remove it.");
  }
}

/** Every addon that `name` waits for, at any distance. */
function followedBy(custom: Readonly<Record<string, Addon>>, name: string): Set<string> {
  const found = new Set(custom[name]?.after);
  for (const each of found) for (const next of custom[each]?.after ?? []) found.add(next);
  return found;
}

function* loadBalancerProblems(cluster: Cluster): Iterable<Problem> {
  const { addons, network, machines, controlPlane } = cluster;
  if (!addons.loadBalancer) return;
  const at = ["addons", "loadBalancer"];
  if (isCloudType(cluster.platform.type)) {
    yield conflict(at, "cannot move addresses on a cloud's network", "Turn on the cloud's controllerManager instead.");
    return;
  }
  const families = podFamilies(network);
  const taken = [
    ...machines.flatMap(({ name, address }) => listOf(address).map((one) => [one, `${name}'s address`])),
    ...(controlPlane.vip ? [[controlPlane.vip, "controlPlane.vip"]] : []),
    ...listOf(network.podCIDR).map((range) => [range, "network.podCIDR"]),
    ...listOf(network.serviceCIDR).map((range) => [range, "network.serviceCIDR"]),
    ...RESERVED.map((range) => [range, "the reserved range"]),
  ];
  for (const [index, span] of spansOf(addons.loadBalancer.addresses).entries()) {
    const path = [...at, "addresses", index];
    if (!families.includes(span.family)) {
      yield conflict(path, `is IPv${span.family}, and no Service is`, "Use the family of network.podCIDR.");
    }
    const [used, user] = taken.find(([text = ""]) => spansOf([text]).some((each) => spansOverlap(each, span))) ?? [];
    if (used) {
      const fix = "Use addresses of the machines' network that nothing else has, and that no DHCP server gives out.";
      yield conflict(path, `overlaps ${user} ${used}`, fix, "config.overlap");
    }
  }
}
