import type { Json, JsonObject } from "../../../base/json.ts";
import { asFlagText, leavesOf } from "../../../config/settings/leaves.ts";
import { familyOf } from "../../../net/address.ts";
import { documentIn, objectAt, textAt, wordsAt } from "../kubeadm/documents.ts";
import type { Survey } from "../survey/types.ts";
import { essential, type Findings, loosened, note, setting, unresolved } from "./findings.ts";
import { usually } from "./flags.ts";
import { rangesIn } from "./network.ts";
import { USUAL_KUBE_PROXY } from "./usual-pods.ts";
import { type UsualWorkload, workloadSettings } from "./workloads.ts";

const CONFIG = ["components", "kubeProxy", "config"];

const USUAL: UsualWorkload = {
  key: "kubeProxy",
  program: "kube-proxy",
  pod: USUAL_KUBE_PROXY,
  flags: { config: usually("/var/lib/kube-proxy/config.conf"), "hostname-override": usually("$(NODE_NAME)") },
  volumes: ["kube-proxy", "xtables-lock", "lib-modules"],
  dataKeys: ["config.conf", "kubeconfig.conf"],
};

const READ_FIELDS = /^(apiVersion|kind|mode|clusterCIDR|clientConnection\.kubeconfig|hostnameOverride|winkernel\..*)$/;

/** In these, a zero is a choice. In the others it is how Go writes a field that was left out. */
const ZERO_COUNTS = /^(oomScoreAdj|conntrack\.(maxPerCore|min|tcp\w+Timeout)|\w+\.masqueradeBit)$/;

/** Each mode has these. IPVS reads the first two from the section of iptables. */
const EVERY_MODE = /^(masqueradeAll|masqueradeBit|syncPeriod|minSyncPeriod)$/;

function configOf({ objects }: Survey): JsonObject | undefined {
  return documentIn(String(objectAt(objects["ConfigMap/kube-proxy"], "data")["config.conf"]));
}

export function proxyRangesOf(survey: Survey): string[] {
  return rangesIn(textAt(configOf(survey), "clusterCIDR"));
}

export function* kubeProxySettings(
  survey: Survey,
  podRanges: readonly string[],
  services: readonly string[],
): Findings {
  const daemonSet = survey.objects["DaemonSet/kube-proxy"];
  if (!daemonSet) {
    yield essential(
      "network.kubeProxyReplacement",
      true,
      "There is no kube-proxy, so the pod network serves Services.",
    );
    return;
  }
  yield* workloadSettings(USUAL, daemonSet, survey.objects["ConfigMap/kube-proxy"]);
  const config = configOf(survey);
  if (!config) {
    yield unresolved("The ConfigMap kube-proxy has no config.conf that can be read. Set components.kubeProxy.config.");
    return;
  }
  const mode = textAt(config, "mode") ?? "iptables";
  for (const { keys, name, value } of leavesOf(config)) {
    const isZero = /^(0s?|false|)$/.test(asFlagText(value)) && !ZERO_COUNTS.test(name);
    if (value === null || isZero || READ_FIELDS.test(name) || (name === "bindAddress" && value === "0.0.0.0")) continue;
    yield* /^(iptables|ipvs|nftables)\./.test(name)
      ? modeField(mode, keys, value)
      : [setting([...CONFIG, ...keys], value)];
  }
  const ranges = proxyRangesOf(survey);
  if (ranges.length === 0) {
    yield setting([...CONFIG, "clusterCIDR"], null, "As now, no call to a Service is masqueraded for its source.");
  } else if (ranges.join() !== podRanges.join()) yield setting([...CONFIG, "clusterCIDR"], ranges.join(","));
  if (mode !== "nftables") yield* changeOfMode(mode, config, services);
}

function* modeField(mode: string, [section, field = ""]: readonly string[], value: Json): Findings {
  const counts = section === mode || (mode === "ipvs" && section === "iptables" && field.startsWith("masquerade"));
  // strictARP undoes a side effect of IPVS, and round robin spreads calls as evenly as chance does.
  if (!counts || field === "strictARP" || field === "excludeCIDRs" || value === "rr") return;
  yield EVERY_MODE.test(field)
    ? setting([...CONFIG, "nftables", field], value)
    : unresolved(`kube-proxy's ${section}.${field} is ${asFlagText(value)}, and nftables mode has no such setting.`);
}

function* changeOfMode(mode: string, config: JsonObject, services: readonly string[]): Findings {
  const losesLoopback = mode === "iptables" && objectAt(config, "iptables").localhostNodePorts !== false;
  yield note(
    `kube-proxy moves from ${mode} to nftables.${losesLoopback ? " NodePorts no longer answer on 127.0.0.1." : ""}`,
  );
  if (wordsAt(config, "nodePortAddresses").length > 0) return;
  yield loosened(
    [...CONFIG, "nodePortAddresses"],
    services.map((range) => (familyOf(range) === 4 ? "0.0.0.0/0" : "::/0")),
    "NodePorts answer on all of a machine's addresses.",
    "Remove this if they are called only at the Nodes' own addresses.",
  );
}
