import type { JsonObject } from "../../../base/json.ts";
import { mergeJson } from "../../../base/merge.ts";
import type { MachineSurvey } from "../survey/types.ts";
import { type CommandLine, parseCommandLine } from "./command-line.ts";
import { documentOn, isInside, textAt } from "./documents.ts";

/** Where the kubelet and the controller manager look for FlexVolume drivers unless they are told otherwise. */
export const FLEX_VOLUMES = "/usr/libexec/kubernetes/kubelet-plugins/volume/exec";

export interface RunningKubelet extends CommandLine {
  /** Its file, with the drop-ins merged over it. Undefined if one of them cannot be read. */
  readonly config: JsonObject | undefined;
  readonly nodeName: string;
  readonly clientCa: string | undefined;
}

export function kubeletOf(machine: MachineSurvey): RunningKubelet {
  const line = parseCommandLine(machine.kubelet);
  const flag = (name: string): string | undefined => line.flags[name]?.at(-1);
  const folder = flag("config-dir");
  const dropIns = Object.keys(machine.files).filter((path) => folder && isInside(path, folder) && /\.conf$/.test(path));
  const config = [flag("config"), ...dropIns.sort()]
    .map((path) => documentOn(machine, path))
    .reduce((base, over) => base && over && mergeJson(base, over));
  return {
    ...line,
    config,
    nodeName: (flag("hostname-override") || machine.hostname).toLowerCase(),
    clientCa: flag("client-ca-file") ?? textAt(config, "authentication.x509.clientCAFile"),
  };
}
