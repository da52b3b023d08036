import { posix } from "node:path";
import type { JsonObject } from "../../../base/json.ts";
import { PATHS } from "../../../render/paths.ts";
import { pathsIn } from "../kubeadm/command-line.ts";
import { fileOn } from "../kubeadm/documents.ts";
import { FLEX_VOLUMES } from "../kubeadm/kubelet.ts";
import { addressesOf } from "../kubeadm/nodes.ts";
import {
  flagOf,
  hostPathOf,
  type Mount,
  POD_KEYS,
  POD_NAMES,
  type PodKey,
  type StaticPod,
  staticPodOf,
  WRITES_FILE,
} from "../kubeadm/static-pods.ts";
import type { SurveyedNode } from "../survey/types.ts";
import { controlPlaneRules, EXPECTED_FLAGS } from "./control-plane-flags.ts";
import type { Copies } from "./copies.ts";
import { type Findings, refusal, setting, unresolved } from "./findings.ts";
import { carriedFlags, extraFlags, type FlagRules } from "./flags.ts";
import { carriedMounts } from "./mounts.ts";
import { podDifferences } from "./pod-fields.ts";
import { usualStaticPod } from "./usual-pods.ts";

const OWN_MOUNTS: Readonly<Record<PodKey, readonly string[]>> = {
  etcd: [PATHS.etcdPki],
  apiServer: [PATHS.pki, PATHS.apiServerConfig, PATHS.auditLogs],
  controllerManager: [PATHS.pki, `${PATHS.kubernetes}/controller-manager.conf`],
  scheduler: [PATHS.pki, `${PATHS.kubernetes}/scheduler.conf`],
};

const TRUST_STORE =
  /^\/(etc\/(ssl\/certs|ca-certificates|pki(\/ca-trust|\/tls\/certs)?)|usr\/(local\/)?share\/ca-certificates)$/;

/** Their content goes into the cluster file or the state. */
const ABSORBED = ["audit-policy-file", "authentication-config", "encryption-provider-config", "oidc-ca-file"];

/** Bootkeel writes these itself. */
const OWN_FILES = /^\/etc\/kubernetes\/(pki\/(ca\.|sa\.|front-proxy-|apiserver[.-]|etcd\/)[^/]*|[^/]*\.conf)$/;

function podsOf({ node, machine }: SurveyedNode, clusterName: string): [PodKey, StaticPod, FlagRules][] {
  const rules = controlPlaneRules(addressesOf(node)[0] ?? "", clusterName);
  return POD_KEYS.flatMap((key) => {
    const pod = staticPodOf(machine, key);
    return pod ? [[key, pod, rules[key]]] : [];
  });
}

/** One control-plane node's flags, volumes and patches. */
export function* componentSettings(controller: SurveyedNode, clusterName: string): Findings {
  const addresses = addressesOf(controller.node);
  for (const [key, pod, rules] of podsOf(controller, clusterName)) {
    const program = POD_NAMES[key];
    if (pod.container.name !== program || posix.basename(pod.program) !== program) {
      const message = `${program}.yaml has no container that is named ${program} and runs it directly`;
      yield refusal(pod.machine.label, message, "Put its name and command back as kubeadm writes them.");
      continue;
    }
    yield* carriedFlags(pod, { program, path: ["components", key, "flags"], rules, addresses });
    for (const name of EXPECTED_FLAGS[key].filter((each) => !pod.flags[each])) {
      yield unresolved(`${program} runs without --${name}, which Bootkeel sets as kubeadm does.`);
    }
    const mounts = pod.mounts.filter((mount) => !isUsual(key, pod, rules, mount));
    yield* carriedMounts(key, program, mounts, OWN_MOUNTS[key]);
    const { patch, findings } = podDifferences(program, pod, usualStaticPod(key));
    if (patch) yield setting(["components", key, "patches"], [patch]);
    yield* findings;
  }
}

function isUsual(key: PodKey, pod: StaticPod, rules: FlagRules, { name, hostPath, mountPath }: Mount): boolean {
  const { traits } = pod.machine;
  // Webhooks and OIDC providers with no CA of their own are checked against the machine's store.
  if (hostPath === mountPath && TRUST_STORE.test(mountPath)) return key !== "apiServer" || !traits.includes("own-cas");
  if (hostPath === FLEX_VOLUMES) return !traits.includes("flex-volumes");
  if (key === "etcd" && name === "etcd-data") return true;
  const isNamed = extraFlags(pod, rules).some(([, values]) => values.some((value) => value.includes(mountPath)));
  return !isNamed && (/^(k8s|etcd)-certs$/.test(name) || ABSORBED.some((flag) => flagOf(pod, flag) === mountPath));
}

/** The files that the carried flags name, as a machine's `files`, so that a new control-plane node gets them too. */
export function* namedFiles(controller: SurveyedNode, clusterName: string, copies: Copies): Findings {
  const paths = podsOf(controller, clusterName).flatMap(([, pod, rules]) =>
    extraFlags(pod, rules)
      .flatMap(([name, values]) => (WRITES_FILE.test(name) ? [] : values.flatMap(pathsIn)))
      .flatMap((path) => hostPathOf(pod, path) ?? []),
  );
  const files = [...new Set(paths)].sort().flatMap((path): JsonObject[] => {
    const file = OWN_FILES.test(path) ? undefined : fileOn(controller.machine, path);
    return file ? [{ path, content: copies.add(path, file.content), mode: file.mode }] : [];
  });
  if (files.length > 0) yield setting("files", files, "Flags name these. A new control-plane node needs them too.");
}
