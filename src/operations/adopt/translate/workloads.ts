import type { JsonObject } from "../../../base/json.ts";
import { objectAt } from "../kubeadm/documents.ts";
import { runningPod } from "../kubeadm/static-pods.ts";
import { type Findings, setting, unresolved } from "./findings.ts";
import { carriedFlags, type FlagRules } from "./flags.ts";
import { carriedMounts } from "./mounts.ts";
import { podDifferences, type UsualPod } from "./pod-fields.ts";

export interface UsualWorkload {
  readonly key: "kubeProxy" | "coreDNS";
  readonly program: string;
  readonly pod: UsualPod;
  readonly flags: FlagRules;
  /** The names of kubeadm's volumes. */
  readonly volumes: readonly string[];
  /** Of its ConfigMap. */
  readonly dataKeys: readonly string[];
}

/** How kube-proxy's DaemonSet or CoreDNS's Deployment differs from kubeadm's. `spec` is added to the patch. */
export function* workloadSettings(
  usual: UsualWorkload,
  workload: JsonObject,
  configMap: JsonObject | undefined,
  spec: JsonObject = {},
): Findings {
  const { key, program } = usual;
  const pod = runningPod(objectAt(workload, "spec.template"), program);
  yield* carriedFlags(pod, { program, path: ["components", key, "flags"], rules: usual.flags });
  const mounts = pod.mounts.filter(({ name }) => !usual.volumes.includes(name));
  yield* carriedMounts(key, program, mounts, []);
  const { patch, findings } = podDifferences(program, pod, usual.pod);
  const whole = { ...spec, ...(patch && { template: patch }) };
  if (Object.keys(whole).length > 0) yield setting(["components", key, "patches"], [{ spec: whole }]);
  yield* findings;
  for (const name of Object.keys(objectAt(configMap, "data")).filter((each) => !usual.dataKeys.includes(each))) {
    yield unresolved(`The ConfigMap ${program} also holds ${name}, which Bootkeel's does not.`);
  }
}
