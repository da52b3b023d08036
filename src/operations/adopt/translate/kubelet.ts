import { posix } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { isJsonObject, type Json, type JsonObject } from "../../../base/json.ts";
import { asFlagText, leavesOf, valueAt } from "../../../config/settings/leaves.ts";
import { KUBELET_FLAG_FIELDS } from "../../../config/settings/node-policies.ts";
import { isTrue, itemsOf, policyFor } from "../../../config/settings/policy.ts";
import { PATHS } from "../../../render/paths.ts";
import { kubeletOf, type RunningKubelet } from "../kubeadm/kubelet.ts";
import { flagOf } from "../kubeadm/static-pods.ts";
import type { MachineSurvey } from "../survey/types.ts";
import { type Findings, refusal, setting, unresolved } from "./findings.ts";
import { carriedFlags, type FlagRules, READ_ELSEWHERE, usually } from "./flags.ts";
import { kubeletLoosening } from "./kubelet-loosening.ts";

const RESOLVERS = ["/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"];

const FLAGS: FlagRules = {
  "config config-dir kubeconfig bootstrap-kubeconfig hostname-override node-ip client-ca-file": READ_ELSEWHERE,
  "container-runtime-endpoint cgroup-driver root-dir pod-manifest-path eviction-hard fail-swap-on": READ_ELSEWHERE,
  // The first two count only at registration, and the Node has what they gave. containerd chooses the pause image.
  "node-labels register-with-taints pod-infra-container-image rotate-*certificates": READ_ELSEWHERE,
  "cert-dir": usually(`${PATHS.kubelet}/pki`),
  "resolv-conf": usually(...RESOLVERS),
};

const READ_FIELDS =
  /^(apiVersion|kind|authentication\.x509\.clientCAFile|cgroupDriver|containerRuntimeEndpoint|staticPodPath|rotateCertificates|serverTLSBootstrap|registerWithTaints|evictionHard\..*)$/;

/** What kubeadm writes, and Bootkeel has too. */
const USUAL: Readonly<Record<string, readonly Json[]>> = {
  "authentication.anonymous.enabled": [false],
  "authentication.webhook.enabled": [true],
  "authorization.mode": ["Webhook"],
  healthzBindAddress: ["127.0.0.1"],
  healthzPort: [10248],
  resolvConf: RESOLVERS,
  "logging.*": [0, "0"],
  // Go writes a field that was left out as its zero.
  "*": ["0s", ""],
};

/** What systemd and kubeadm's unit set. */
const USUAL_VARIABLES =
  /^(PATH|LANG|LANGUAGE|LC_\w+|HOME|USER|LOGNAME|SHELL|INVOCATION_ID|JOURNAL_STREAM|NOTIFY_SOCKET|container|(SYSTEMD|MEMORY_PRESSURE|WATCHDOG|KUBE|KUBELET)_\w+)$/;

const USUAL_DIRECTIVES =
  /^(Description|Documentation|Wants|After|WantedBy|ExecStart|Restart(Sec)?|StartLimit\w+|Environment(File)?|\w+Accounting)$/;

/** A field's value as text, or that of the flag which overrides it. */
export function kubeletValue(kubelet: RunningKubelet, field: string): string | undefined {
  const [flag = ""] = Object.entries(KUBELET_FLAG_FIELDS).find(([, each]) => each === field) ?? [];
  const value = valueAt(kubelet.config, field.split(".")) ?? undefined;
  return flagOf(kubelet, flag) ?? (value === undefined ? undefined : asFlagText(value));
}

/** One machine's settings. `shared` are the fields that Bootkeel works out from the cluster's. */
export function* kubeletSettings(machine: MachineSurvey, shared: JsonObject): Findings {
  const kubelet = kubeletOf(machine);
  const { config } = kubelet;
  if (!config) {
    const problem = machine.kubelet.length > 0 ? "has no --config that can be read" : "does not run as kubelet.service";
    yield refusal(machine.label, `its kubelet ${problem}`, "Have it run as kubeadm set it up.", "adopt.unhealthy");
    return;
  }
  yield* foundations(machine.label, kubelet);
  yield* carriedFlags(kubelet, { program: "the kubelet", path: ["kubelet", "flags"], rules: FLAGS });
  for (const { keys, name, value } of leavesOf(config)) {
    const usual = [null, shared[name], ...(policyFor(USUAL, name) ?? [])];
    if (READ_FIELDS.test(name) || usual.some((each) => isDeepStrictEqual(each, value))) continue;
    if (name.startsWith("staticPodURLHeader")) yield unresolved("The kubelet's staticPodURLHeader may hold a secret.");
    else if (name !== "failSwapOn") yield setting(["kubelet", "config", ...keys], value);
  }
  yield* eviction(kubelet);
  yield* kubeletLoosening(machine, kubelet, isTrue(kubeletValue(kubelet, "failSwapOn") ?? "true"));
  if (isTrue(kubeletValue(kubelet, "serverTLSBootstrap") ?? "")) {
    yield unresolved(
      "Kubelets' serving certificates come from the cluster's CA, and would come from a CA of their own. Whatever " +
        `verifies them, such as metrics-server, must then trust ${PATHS.pki}/kubelet-serving-ca.crt.`,
    );
  }
  for (const name of machine.kubeletDirectives.filter((each) => !USUAL_DIRECTIVES.test(each))) {
    yield unresolved(`The kubelet's unit sets ${name}. To keep that, move it to a drop-in that has no ExecStart.`);
  }
  for (const name of machine.kubeletVariables.filter((each) => !USUAL_VARIABLES.test(each))) {
    const way = /_proxy$/i.test(name) ? "Set proxy in this file." : "To keep it, put a drop-in for its unit in files.";
    yield unresolved(`The kubelet has ${name} in its environment. ${way}`);
  }
}

/** What running pods rest on, and Bootkeel has in one way only. */
function* foundations(where: string, kubelet: RunningKubelet): Findings {
  const socket = kubeletValue(kubelet, "containerRuntimeEndpoint") || PATHS.containerdSocket;
  if (socket.replace(/^unix:\/\//, "").replace(/^\/var\/run\//, "/run/") !== PATHS.containerdSocket) {
    const fix = `Bootkeel needs containerd at ${PATHS.containerdSocket}. Drain the machine and move it to that first.`;
    yield refusal(where, `its container runtime is at ${socket}`, fix, "adopt.runtime");
  }
  const driver = kubeletValue(kubelet, "cgroupDriver") || "cgroupfs";
  if (driver !== "systemd") {
    const fix = "Drain the machine, and move the kubelet and containerd to the systemd driver first.";
    yield refusal(where, `its kubelet uses the cgroup driver ${driver}`, fix);
  }
  for (const [what, folder, own] of [
    ["its data", flagOf(kubelet, "root-dir"), PATHS.kubelet],
    ["static pods", kubeletValue(kubelet, "staticPodPath"), PATHS.manifests],
  ] as const) {
    if (!folder || posix.resolve("/", folder) === own) continue;
    yield refusal(where, `its kubelet keeps ${what} in ${folder}`, `Drain the machine, and move that to ${own} first.`);
  }
}

const SIGNALS = [
  "memory.available",
  "nodefs.available",
  "nodefs.inodesFree",
  "imagefs.available",
  "imagefs.inodesFree",
];

/** A kubelet that is given one threshold drops its others, where Bootkeel would keep them and begin to evict. */
function* eviction(kubelet: RunningKubelet): Findings {
  const flag = kubelet.flags["eviction-hard"];
  const given = flag
    ? Object.fromEntries(flag.flatMap(itemsOf).map((item) => item.split("<", 2)))
    : kubelet.config?.evictionHard;
  if (!isJsonObject(given)) return;
  const merges = !flag && kubelet.config?.mergeDefaultEvictionSettings === true;
  const off = Object.fromEntries(merges ? [] : SIGNALS.map((signal) => [signal, "0%"]));
  yield setting("kubelet.config.evictionHard", { ...off, ...given });
}
