import { isJsonObject, type JsonObject } from "../../base/json.ts";
import { conflict, conflictsIn, type Finding, settingsBlocks, warning } from "../checks/check.ts";
import type { Cluster, ComponentKey, Flags, MachineSettings } from "../cluster.ts";
import { overlay } from "../expand.ts";
import { platformTraits } from "../platforms/index.ts";
import type { Path, Problem } from "../problem.ts";
import { CRI_SECTIONS } from "./containerd-sections.ts";
import { goDurationMs } from "./go-duration.ts";
import { asFlagText, valueAt } from "./leaves.ts";
import { KUBELET_FLAG_FIELDS } from "./node-policies.ts";
import { flagValue, isTrue, itemsOf } from "./policy.ts";

// Settings that are each fine alone, and together keep a component from starting or from working.

const flagsOf = (key: ComponentKey): Path => ["components", key, "flags"];

export function* controlPlaneCombinations(cluster: Cluster): Iterable<Problem> {
  const { components, kubernetes, network } = cluster;
  yield* conflictsIn(flagsOf("apiServer"), apiServer(components.apiServer.flags));
  yield* conflictsIn(flagsOf("etcd"), etcd(components.etcd.flags));
  for (const key of ["controllerManager", "scheduler"] as const) {
    yield* conflictsIn(flagsOf(key), leaderElection(components[key].flags));
  }
  const plugins = itemsOf(flagValue(components.apiServer.flags, "enable-admission-plugins") ?? "");
  if (plugins.includes("AlwaysPullImages") && kubernetes.source !== "upstream") {
    const message = "holds AlwaysPullImages, so kube-proxy and CoreDNS start only if a registry has their images";
    const fix = "Name one in registries, or remove the plugin.";
    yield warning([...flagsOf("apiServer"), "enable-admission-plugins"], message, fix);
  }
  for (const [index, patch] of components.coreDNS.patches.entries()) {
    if (!("data" in patch)) continue;
    const message = "is not a field of CoreDNS's Deployment, which is all that patches reach";
    yield conflict(
      ["components", "coreDNS", "patches", index, "data"],
      message,
      "To change the Corefile, set network.dns.",
    );
  }
  const isChanged = Object.values(components.kubeProxy).some((given = {}) => Object.keys(given).length > 0);
  if (network.kubeProxyReplacement && isChanged) {
    yield warning(["components", "kubeProxy"], "has no effect with network.kubeProxyReplacement", "Remove it.");
  }
}

function* leaderElection(flags: Flags): Iterable<Finding> {
  const names = ["leader-elect-lease-duration", "leader-elect-renew-deadline", "leader-elect-retry-period"];
  const given = names.map((name) => goDurationMs(flagValue(flags, name) ?? ""));
  const [lease = 15_000, renew = 10_000, retry = 2000] = given;
  if (lease > renew && renew > 1.2 * retry) return;
  const message = `makes a lease of ${lease / 1000}s, a renew deadline of ${renew / 1000}s and a retry period of ${retry / 1000}s`;
  yield [names.find((_, index) => given[index] !== undefined) ?? "", message, "Make each well longer than the next."];
}

function* apiServer(flags: Flags): Iterable<Finding> {
  const flag = (name: string): string[] => itemsOf(flagValue(flags, name) ?? "");
  const needs = [
    ["authorization-mode", "Webhook", "authorization-webhook-config-file"],
    ["authorization-mode", "ABAC", "authorization-policy-file"],
    ["enable-admission-plugins", "EventRateLimit", "admission-control-config-file"],
    ["enable-admission-plugins", "ImagePolicyWebhook", "admission-control-config-file"],
  ] as const;
  for (const [name, item, file] of needs) {
    const [isOn, hasFile] = [flag(name).includes(item), flag(file).length > 0];
    if (isOn && !hasFile) yield [name, `holds ${item}, which needs a file`, `Set ${file} too.`];
    if (hasFile && !isOn && name === "authorization-mode") {
      yield [file, `needs the ${item} mode`, `Set authorization-mode: Node,RBAC,${item} too.`];
    }
  }
  const both = flag("disable-admission-plugins").find((plugin) => flag("enable-admission-plugins").includes(plugin));
  if (both) {
    yield ["disable-admission-plugins", `holds ${both}, which is also enabled`, "Keep it in one list."];
  }
}

function* etcd(flags: Flags): Iterable<Finding> {
  const flag = (name: string): string | undefined => flagValue(flags, name);
  const [heartbeat, election] = [Number(flag("heartbeat-interval") ?? 100), Number(flag("election-timeout") ?? 1000)];
  if (!(heartbeat > 0 && election >= 5 * heartbeat && election <= 50_000)) {
    const name = flag("election-timeout") === undefined ? "heartbeat-interval" : "election-timeout";
    const fix =
      "Give both as milliseconds without a unit, with an election-timeout of at least five heartbeats and at most 50000.";
    yield [name, "does not fit etcd's other timing", fix];
  }
  if (flag("cipher-suites") && flag("tls-min-version") === "TLS1.3") {
    yield ["cipher-suites", "cannot be chosen for TLS 1.3", "Remove it, or tls-min-version."];
  }
}

type Block = readonly [Path, MachineSettings];

/** One machine's setting as text, and where it was written. */
interface Given {
  readonly text: string;
  readonly path: Path;
}

/** Checks each machine's and pool's settings as they are once merged, and reports each place once. */
export function machineCombinations(cluster: Cluster): Iterable<Problem> {
  const found = new Map<string, Problem>();
  for (const own of settingsBlocks(cluster).filter(([[section]]) => section === "machines" || section === "pools")) {
    const { group = "" } = own[1] as { readonly group?: string };
    const blocks: Block[] = [
      own,
      [["groups", group], cluster.groups[group] ?? {}],
      [["machineDefaults"], cluster.machineDefaults],
    ];
    if (!blocks.some(([, settings]) => settings.kubelet || settings.containerd)) continue;
    for (const problem of [...blamed(blocks, kubelet(cluster, blocks)), ...containerd(blocks)])
      found.set(problem.path.join(), problem);
  }
  return found.values();
}

/** `blocks` has the most specific first. */
function merged(blocks: readonly Block[]): MachineSettings {
  return blocks.reduceRight<JsonObject>((base, [, settings]) => overlay(base, settings as JsonObject), {});
}

function kubeletSetting(blocks: readonly Block[], field: string): Given | undefined {
  const [name] = Object.entries(KUBELET_FLAG_FIELDS).find(([, each]) => each === field) ?? [];
  for (const [path, { kubelet }] of blocks) {
    const text = name && flagValue(kubelet?.flags, name);
    if (name && text !== undefined) return { text, path: [...path, "kubelet", "flags", name] };
  }
  const [path] = blocks.find(([, { kubelet }]) => kubelet?.config?.[field] !== undefined) ?? [];
  if (!path) return undefined;
  const text = asFlagText(merged(blocks).kubelet?.config?.[field] ?? null);
  return { text, path: [...path, "kubelet", "config", field] };
}

/** Places each finding at the first of its fields that the file sets. */
function* blamed(blocks: readonly Block[], findings: Iterable<Finding<readonly string[]>>): Iterable<Problem> {
  for (const [fields, message, fix] of findings) {
    const [first] = fields.flatMap((field) => kubeletSetting(blocks, field) ?? []);
    if (first) yield conflict(first.path, message, fix);
  }
}

/** The kubelet sets these itself unless protectKernelDefaults forbids it, and then they are lost at the next boot. */
const KUBELET_SYSCTLS = { "vm.overcommit_memory": "1", "kernel.panic": "10", "kernel.panic_on_oops": "1" };

function* kubelet({ components, platform }: Cluster, blocks: readonly Block[]): Iterable<Finding<string[]>> {
  const { swap, sysctls = {} } = merged(blocks);
  const sharesKernel = platformTraits(platform.type).sharesKernel;
  const text = (field: string): string => kubeletSetting(blocks, field)?.text.replace(/^null$/, "") ?? "";
  const number = (field: string, otherwise: number): number => Number(text(field) || otherwise);

  if (swap === "keep" && isTrue(text("failSwapOn") || "true")) {
    yield [["failSwapOn"], "would stop the kubelet, since swap is kept", "Remove it: it follows swap."];
  }
  const unset = Object.entries(KUBELET_SYSCTLS).filter(([name, value]) => sysctls[name] !== value);
  if (isTrue(text("protectKernelDefaults")) && unset.length > 0 && !sharesKernel) {
    const fix = `Add sysctls: {${unset.map((setting) => setting.join(": ")).join(", ")}}.`;
    yield [["protectKernelDefaults"], "would keep the kubelet from starting after a reboot", fix];
  }
  const [low, high] = ["imageGCLowThresholdPercent", "imageGCHighThresholdPercent"] as const;
  if (number(low, 80) >= number(high, sharesKernel ? 100 : 85) || number(high, 85) > 100) {
    yield [
      [high, low],
      "does not leave the low threshold under the high one",
      `Set both ${low} (80 unless given) and ${high} (85).`,
    ];
  }
  const signals = (field: string): string[] => itemsOf(text(field)).map((item) => item.replace(/[<=].*/, ""));
  const graceless = signals("evictionSoft").find((signal) => !signals("evictionSoftGracePeriod").includes(signal));
  if (graceless)
    yield [["evictionSoft"], `has no grace period for ${graceless}`, "Add one to evictionSoftGracePeriod."];
  for (const [share, field] of [
    ["system-reserved", "systemReservedCgroup"],
    ["kube-reserved", "kubeReservedCgroup"],
  ] as const) {
    if (!text("enforceNodeAllocatable").includes(share) || text(field)) continue;
    yield [["enforceNodeAllocatable"], `holds ${share}, and no cgroup is named for it`, `Set ${field} too.`];
  }
  if (isTrue(text("serializeImagePulls")) && number("maxParallelImagePulls", 1) > 1) {
    yield [["maxParallelImagePulls"], "cannot be above 1 while pulls are serialized", "Remove serializeImagePulls."];
  }
  if (number("containerLogMaxFiles", 5) < 2)
    yield [["containerLogMaxFiles"], "leaves no file to rotate to", "Use 2 or more."];
  const ms = (field: string): number => goDurationMs(text(field)) ?? 0;
  if (ms("shutdownGracePeriodCriticalPods") > ms("shutdownGracePeriod")) {
    yield [
      ["shutdownGracePeriodCriticalPods"],
      "is longer than shutdownGracePeriod, of which it is a part",
      "Raise that.",
    ];
  }
  const grace = goDurationMs(flagValue(components.controllerManager.flags, "node-monitor-grace-period") ?? "");
  // A kubelet renews its lease after a quarter of the lease's length.
  if ((grace ?? 40_000) <= number("nodeLeaseDurationSeconds", 40) * 250) {
    const message = "makes heartbeats rarer than the controller manager's node-monitor-grace-period";
    yield [["nodeLeaseDurationSeconds"], message, "Lower it, or Nodes will keep turning NotReady."];
  }
}

function* containerd(blocks: readonly Block[]): Iterable<Problem> {
  const { config } = merged(blocks).containerd ?? {};
  for (const section of [CRI_SECTIONS.one, CRI_SECTIONS.runtime]) {
    const keys = ["plugins", section, "containerd"];
    const [name, runtimes] = ["default_runtime_name", "runtimes"].map((key) => valueAt(config, [...keys, key]));
    if (typeof name !== "string" || name === "runc" || (isJsonObject(runtimes) && runtimes[name])) continue;
    const at = [...keys, "default_runtime_name"];
    const [path = []] = blocks.find(([, settings]) => valueAt(settings.containerd?.config, at)) ?? [];
    const fix =
      "Define it under runtimes beside this key. For a runtime from a drop-in, set the default in that drop-in.";
    yield conflict([...path, "containerd", "config", ...at], `names ${name}, which is not among the runtimes`, fix);
  }
}
