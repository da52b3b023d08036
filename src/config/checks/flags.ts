import type { JsonObject } from "../../base/json.ts";
import type { Cluster, ComponentKey, Flags } from "../cluster.ts";
import type { Path, Problem } from "../problem.ts";
import { controlPlaneCombinations, machineCombinations } from "../settings/combinations.ts";
import { misplacedSections } from "../settings/containerd-sections.ts";
import { CONTROL_PLANE_FLAGS } from "../settings/control-plane-policies.ts";
import { fieldProblems } from "../settings/field-types.ts";
import { asFlagText, leavesOf } from "../settings/leaves.ts";
import {
  CONTAINERD_FIELD_POLICIES,
  KUBE_PROXY_FIELD_POLICIES,
  KUBE_PROXY_FLAGS,
  KUBELET_FIELD_POLICIES,
  KUBELET_FLAGS,
} from "../settings/node-policies.ts";
import { flagName, type Policies, policyFor, type Refusal } from "../settings/policy.ts";
import { KUBE_PROXY_FIELDS, KUBELET_FIELDS } from "../settings/upstream-fields.ts";
import { type Check, conflict, settingsBlocks } from "./check.ts";

export const flagChecks: readonly Check[] = [
  { needs: ["network", "security", "etcd", "kubernetes"], problems: componentSettings },
  { needs: ["network", "kubernetes"], problems: machineSettings },
  { needs: ["kubernetes"], problems: controlPlaneCombinations },
  { needs: ["machineDefaults", "groups", "components"], problems: machineCombinations },
];

export const FLAG_POLICIES: Readonly<Record<ComponentKey | "kubelet", Policies>> = {
  ...CONTROL_PLANE_FLAGS,
  kubeProxy: KUBE_PROXY_FLAGS,
  kubelet: KUBELET_FLAGS,
};

const KUBELET = { kind: "KubeletConfiguration", fields: KUBELET_FIELDS, policies: KUBELET_FIELD_POLICIES };
const KUBE_PROXY = { kind: "KubeProxyConfiguration", fields: KUBE_PROXY_FIELDS, policies: KUBE_PROXY_FIELD_POLICIES };
const CONTAINERD_MAJORS: Readonly<Record<string, 1 | 2>> = { packages: 1, upstream: 2 };

function* componentSettings(cluster: Cluster): Iterable<Problem> {
  for (const [key, { flags }] of Object.entries(cluster.components)) {
    yield* flagProblems(cluster, ["components", key, "flags"], flags, FLAG_POLICIES[key as ComponentKey]);
  }
  const { config = {} } = cluster.components.kubeProxy;
  yield* checkedFields(cluster, ["components", "kubeProxy", "config"], config, KUBE_PROXY);
}

function* machineSettings(cluster: Cluster): Iterable<Problem> {
  const major = CONTAINERD_MAJORS[cluster.kubernetes.source];
  for (const [block, { kubelet, containerd }] of settingsBlocks(cluster)) {
    yield* flagProblems(cluster, [...block, "kubelet", "flags"], kubelet?.flags ?? {}, KUBELET_FLAGS);
    if (kubelet?.config) yield* checkedFields(cluster, [...block, "kubelet", "config"], kubelet.config, KUBELET);
    if (containerd?.config) {
      const path = [...block, "containerd", "config"];
      yield* configProblems(cluster, path, containerd.config, CONTAINERD_FIELD_POLICIES);
      if (major) yield* misplacedSections(path, containerd.config, major);
    }
  }
}

/** One problem for each place: a value of the wrong type needs no second verdict. */
function checkedFields(cluster: Cluster, path: Path, config: JsonObject, program: typeof KUBELET): Problem[] {
  const mistyped = fieldProblems(path, config, { ...program, version: cluster.kubernetes.version });
  const problems = [...mistyped, ...configProblems(cluster, path, config, program.policies)].reverse();
  return [...new Map(problems.map((problem) => [problem.path.join(), problem])).values()].reverse();
}

function* flagProblems(cluster: Cluster, path: Path, flags: Flags, policies: Policies): Iterable<Problem> {
  for (const [name, value] of Object.entries(flags)) {
    const policy = policyFor(policies, flagName(name));
    // An empty list takes Bootkeel's flag out. Of a flag that is repeated, any one value may be the one that counts.
    const values = typeof value === "string" ? [value] : value.length === 0 ? ["null"] : [...value];
    const isSet = /^(authorization-mode|controllers|cluster-dns|kubelet-preferred-address-types)$/.test(flagName(name));
    const refusal = (isSet ? [values.join()] : values).map((one) => policy?.judge?.(one, cluster)).find(Boolean);
    if (refusal) yield clash([...path, name], refusal);
  }
}

function* configProblems(cluster: Cluster, path: Path, config: JsonObject, policies: Policies): Iterable<Problem> {
  for (const { keys, name, value } of leavesOf(config)) {
    // A value in place of a whole section, such as `null`, takes out the fields that Bootkeel has put in it.
    const inside = Object.entries(policies).flatMap(([names, policy]) =>
      names.split(" ").some((each) => each.startsWith(`${name}.`)) ? [policy.judge?.("null", cluster)] : [],
    );
    const takesOut = name === "plugins" || inside.some(Boolean);
    const refusal = takesOut
      ? { message: "would take out fields that Bootkeel depends on", fix: "Set only the fields that you need." }
      : policyFor(policies, name)?.judge?.(asFlagText(value), cluster);
    if (refusal) yield clash([...path, ...keys], refusal);
  }
}

function clash(path: Path, { message, fix }: Refusal): Problem {
  return conflict(path, message, fix, "config.flag-clash");
}
