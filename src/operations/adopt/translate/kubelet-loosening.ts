import { isJsonObject } from "../../../base/json.ts";
import { FLEX_VOLUMES, type RunningKubelet } from "../kubeadm/kubelet.ts";
import type { MachineSurvey } from "../survey/types.ts";
import { type Findings, loosened, setting } from "./findings.ts";

const CONFIG = "kubelet.config";

/** Puts back the kubelet's own defaults where Bootkeel's would change what pods may do, or how many fit. */
export function* kubeletLoosening({ traits }: MachineSurvey, kubelet: RunningKubelet, failsOnSwap: boolean): Findings {
  const { flags, config = {} } = kubelet;
  const isGiven = (field: string, flag: string): boolean => Boolean(flags[flag]) || (config[field] ?? "") !== "";
  if (!isGiven("seccompDefault", "seccomp-default")) {
    const tighten = "Give `seccompProfile: {type: Unconfined}` to the pods that need it, and remove this.";
    yield loosened(`${CONFIG}.seccompDefault`, false, "Pods that name no seccomp profile run with none.", tighten);
  }
  if (!isGiven("podPidsLimit", "pod-max-pids")) {
    const tighten = "Remove this if no pod needs more than 4096, or give a higher limit.";
    yield loosened(`${CONFIG}.podPidsLimit`, -1, "A pod may have any number of processes and threads.", tighten);
  }
  yield* reservations(kubelet);
  if (traits.includes("flex-volumes") && !isGiven("volumePluginDir", "volume-plugin-dir")) {
    yield setting(`${CONFIG}.volumePluginDir`, FLEX_VOLUMES, "FlexVolume drivers are there.");
  }
  if (!failsOnSwap) yield setting("swap", "keep");
}

/** A kubelet that restarts with less room turns away the running pods that no longer fit. */
function* reservations({ config = {} }: RunningKubelet): Findings {
  const [system, kube] = [config.systemReserved, config.kubeReserved].map((set) => (isJsonObject(set) ? set : {}));
  const comment = "No more is set aside for the system than now, so the same pods fit.";
  const tighten = "Remove this once every Node has 256 MiB and 5% of its memory, and 0.5 CPU, that no pod requests.";
  if (Object.keys({ ...system }).length === 0) {
    yield loosened(`${CONFIG}.systemReserved`, null, comment, tighten);
    return;
  }
  for (const resource of ["cpu", "memory", "pid"].filter((each) => !(each in { ...system, ...kube }))) {
    yield loosened(`${CONFIG}.systemReserved.${resource}`, "0", comment, tighten);
  }
}
