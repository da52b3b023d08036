import { BootkeelError } from "../../base/errors.ts";
import type { ComponentKey, MachineSettings } from "../../config/cluster.ts";
import type { Component, ComponentName } from "../../render/machine-config.ts";
import { type MachineContext, placeOf, type Run } from "../actions/context.ts";
import { digestOf } from "../desired.ts";
import { factsOf } from "../observed.ts";
import { withBootstrap } from "../planner/machine-diff.ts";
import { fileAt } from "../self-hosting/facts.ts";

/** What a machine shows of one component since it was last started. */
export interface Inspection {
  /** Its process, if that has the wanted configuration and is listening. */
  readonly pid?: string;
  readonly exits: number;
  readonly log: readonly string[];
  /** The kubelet's complaints about its pod. */
  readonly kubelet: readonly string[];
  /** A second manifest for its pod. */
  readonly copy?: string;
}

const KEYS: Partial<Record<string, ComponentKey>> = {
  etcd: "etcd",
  "kube-apiserver": "apiServer",
  "kube-controller-manager": "controllerManager",
  "kube-scheduler": "scheduler",
  "kube-proxy": "kubeProxy",
  coredns: "coreDNS",
};

const MACHINE_KEYS: Partial<Record<string, keyof MachineSettings>> = {
  kubelet: "kubelet",
  containerd: "containerd",
  host: "sysctls",
};

/** Where the cluster file has the settings of a component or a system workload. */
function settingsOf(run: Run, name: string): string {
  const key = KEYS[name];
  return key ? `components.${key} (${placeOf(run, ["components", key])})` : "its settings";
}

/** Where the file may set anything for a component on a machine, the nearest place first. */
function placesFor({ desired }: Run, name: string, machine: string): [unknown, (string | number)[]][] {
  const { cluster, machines } = desired;
  const [key, own] = [KEYS[name], MACHINE_KEYS[name]];
  if (!own) return key ? [[cluster.components[key], ["components", key]]] : [];
  const index = cluster.machines.findIndex((entry) => entry.name === machine);
  const group = machines.find((each) => each.name === machine)?.group ?? "";
  return [
    [cluster.machines[index]?.[own], ["machines", index, own]],
    [cluster.groups[group]?.[own], ["groups", group, own]],
    [cluster.machineDefaults[own], ["machineDefaults", own]],
  ];
}

/** Bootkeel's own settings are not the user's to check. */
function userSettings(run: Run, name: string, machine: string): string[] {
  const isSet = (value: unknown): boolean =>
    typeof value === "object" && value !== null ? Object.values(value).some(isSet) : value !== undefined;
  const places = placesFor(run, name, machine).filter(([value]) => isSet(value));
  return places.map(([, path]) => `${path.join(".")} (${placeOf(run, path)})`);
}

/** Its files are those that were on the machine before this run, so no edit of the cluster file has broken it. */
export function isUnchanged({ observed, machine }: MachineContext, component: Component): boolean {
  const facts = factsOf(observed, machine.name);
  const { files } = withBootstrap(component, facts?.etcdBootstrap);
  return files.every((file) => facts && fileAt(facts, file.path)?.sha256 === digestOf(file));
}

/** Points at the cluster file only where that may be the cause. */
export function adviceOn(run: Run, name: string, machine: string, unchanged = false): string {
  const settings = unchanged ? [] : userSettings(run, name, machine);
  const log = `\`bootkeel logs ${name} ${machine}\` shows more of its log.`;
  return settings.length > 0 ? `Check ${settings.join(" and ")}. ${log}` : log;
}

const MISSING_IMAGE = /ErrImagePull|ImagePullBackOff|ErrImageNeverPull|InvalidImageName/;
const REFUSED_POD =
  /Could not process manifest|hostPath type check failed|CreateContainerConfigError|failed to mkdir|Pod admission denied/;
const LINE_LENGTH = 400;

/** Whether waiting any longer is pointless. */
export function isHopeless({ pid, exits, log, kubelet, copy }: Inspection): boolean {
  // The kubelet can remove a log just as it is read, and a crash is worth one more look to learn its cause.
  const crashing = exits >= (log.length > 0 ? 2 : 3);
  return (
    !pid &&
    (crashing || copy !== undefined || kubelet.some((line) => MISSING_IMAGE.test(line) || REFUSED_POD.test(line)))
  );
}

export function explainFailure(context: MachineContext, component: Component, seen: Inspection): BootkeelError {
  const { name } = component;
  const where = context.host.label;
  const settings = settingsOf(context, name);
  const shortened = (lines: readonly string[]): string[] => lines.map((line) => line.slice(0, LINE_LENGTH));
  if (seen.copy) {
    const message = `${seen.copy} is a copy of the manifest of ${name}, and the kubelet may run it in place of the real one`;
    const fix = "Move it out of that folder, and run the command again.";
    return new BootkeelError("component.refused", message, { where, fix });
  }
  if (seen.kubelet.some((line) => MISSING_IMAGE.test(line))) {
    return new BootkeelError("component.missing-image", `${name} cannot start: its image is not on the machine`, {
      where,
      evidence: shortened(seen.kubelet),
      fix: `Check the image that ${settings} names. Bootkeel's own images are imported again by \`bootkeel apply\`.`,
    });
  }
  if (seen.exits < 2) {
    return new BootkeelError("component.refused", `the kubelet cannot start the pod of ${name}`, {
      where,
      evidence: shortened(seen.kubelet),
      fix: `Check the volumes and patches of ${settings}${name === "etcd" ? ", and that etcd's disk is mounted" : ""}.`,
    });
  }
  const flag = blamedFlag(context, name, seen.log);
  return new BootkeelError("component.crashed", `${name} exited ${seen.exits} times`, {
    where,
    evidence: shortened(seen.log.length > 0 ? seen.log : seen.kubelet),
    fix: flag
      ? `The flag ${flag.name} comes from ${placeOf(context, flag.path)}: correct or remove it.`
      : adviceOn(context, name, context.machine.name, isUnchanged(context, component)),
  });
}

/** The whole name, in a complaint: programs also list all their flags as they start. */
function namesFlag(line: string, flag: string): boolean {
  const words = line.split(/[^\w.-]+/).filter((word) => word.startsWith("-"));
  return !/FLAG: |^Running: /.test(line) && words.some((word) => word.replace(/^--?|\.$/g, "") === flag);
}

function blamedFlag(
  context: MachineContext,
  name: ComponentName,
  log: readonly string[],
): { name: string; path: (string | number)[] } | undefined {
  for (const [settings, path] of placesFor(context, name, context.machine.name)) {
    const { flags } = (settings ?? {}) as { readonly flags?: object };
    const flag = Object.keys(flags ?? {}).find((each) => log.some((line) => namesFlag(line, each)));
    if (flag) return { name: flag, path: [...path, "flags", flag] };
  }
  return undefined;
}
