import { posix } from "node:path";
import type { JsonObject } from "../../../base/json.ts";
import { PATHS } from "../../../render/paths.ts";
import type { MachineSurvey, SurveyedFile } from "../survey/types.ts";
import { type CommandLine, parseCommandLine, pathsIn } from "./command-line.ts";
import { documentOn, fileOn, isInside, objectsAt, textAt, wordsAt } from "./documents.ts";

/** kubeadm's static pods, by their keys under `components`. */
export const POD_NAMES = {
  etcd: "etcd",
  apiServer: "kube-apiserver",
  controllerManager: "kube-controller-manager",
  scheduler: "kube-scheduler",
} as const;

export type PodKey = keyof typeof POD_NAMES;
export const POD_KEYS = Object.keys(POD_NAMES) as readonly PodKey[];

export interface Mount {
  readonly name: string;
  /** Undefined for a volume of another kind. */
  readonly hostPath: string | undefined;
  readonly mountPath: string;
  readonly readOnly: boolean;
}

/** A pod, or a workload's template, with its main container picked out. */
export interface RunningPod extends CommandLine {
  readonly object: JsonObject;
  readonly container: JsonObject;
  readonly program: string;
  readonly mounts: readonly Mount[];
}

export interface StaticPod extends RunningPod {
  readonly machine: MachineSurvey;
}

export function runningPod(object: JsonObject, name: string): RunningPod {
  const container = objectsAt(object, "spec.containers").find((each) => each.name === name) ?? {};
  const [program = name, ...words] = wordsAt(container, "command");
  const mounts = objectsAt(container, "volumeMounts").map((mount): Mount => {
    const volume = objectsAt(object, "spec.volumes").find((each) => each.name === mount.name);
    const hostPath = textAt(volume, "hostPath.path");
    return {
      name: String(mount.name),
      hostPath: hostPath && posix.resolve("/", hostPath, textAt(mount, "subPath") ?? ""),
      mountPath: posix.resolve("/", String(mount.mountPath)),
      readOnly: mount.readOnly === true,
    };
  });
  return {
    ...parseCommandLine([program, ...words, ...wordsAt(container, "args")]),
    object,
    container,
    program,
    mounts,
  };
}

export function manifestPath(key: PodKey): string {
  return `${PATHS.manifests}/${POD_NAMES[key]}.yaml`;
}

export function staticPodOf(machine: MachineSurvey, key: PodKey): StaticPod | undefined {
  const object = documentOn(machine, manifestPath(key));
  return object && { ...runningPod(object, POD_NAMES[key]), machine };
}

export function flagOf(pod: CommandLine | undefined, name: string): string | undefined {
  return pod?.flags[name]?.at(-1);
}

/** Where a path in the container is on the machine. */
export function hostPathOf({ mounts }: RunningPod, path: string | undefined): string | undefined {
  if (!path?.startsWith("/")) return undefined;
  const [mount] = mounts
    .filter(({ mountPath }) => isInside(path, mountPath))
    .sort((a, b) => b.mountPath.length - a.mountPath.length);
  return mount?.hostPath && posix.join(mount.hostPath, posix.relative(mount.mountPath, path));
}

export function fileIn(pod: StaticPod, path: string | undefined): SurveyedFile | undefined {
  return fileOn(pod.machine, hostPathOf(pod, path));
}

/** The text of the file that a flag names. */
export function flagFile(pod: StaticPod | undefined, name: string): string | undefined {
  return pod && fileIn(pod, flagOf(pod, name))?.content.reveal();
}

/** No flag names most CAs' keys. kubeadm keeps each beside its certificate. */
export function keyBeside(certificate: string | undefined): string | undefined {
  return certificate?.replace(/(\.crt|\.pem)?$/, ".key");
}

/** Flags that name what their program writes. */
export const WRITES_FILE = /^(audit-log-path|log-file|log-outputs)$/;

/** The paths on the machine that its control plane's flags name. */
export function filesNamedBy(machine: MachineSurvey): string[] {
  return POD_KEYS.flatMap((key) => staticPodOf(machine, key) ?? []).flatMap((pod) =>
    Object.entries(pod.flags)
      .filter(([name]) => !WRITES_FILE.test(name))
      .flatMap(([name, values = []]) =>
        values.flatMap(pathsIn).flatMap((path) => (/ca-?file$/.test(name) ? [path, keyBeside(path)] : [path])),
      )
      .flatMap((path) => hostPathOf(pod, path) ?? []),
  );
}
