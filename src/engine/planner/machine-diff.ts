import type { ImageName, ProgramName } from "../../release/release.ts";
import { BACKUP_LOCK_COPY } from "../../render/backup.ts";
import type { EtcdBootstrap } from "../../render/components/etcd.ts";
import { withEtcdBootstrap } from "../../render/index.ts";
import type { Component, ComponentName, MachineConfig, MachineFile } from "../../render/machine-config.ts";
import { addonStoreNames, type Desired, digestOf } from "../desired.ts";
import { KUBEADM_REVISION } from "../machine/scripts.ts";
import type { MachineFacts, ObservedFile } from "../observed.ts";
import { fileAt, isParked, runsAsRendered } from "../self-hosting/facts.ts";
import type { ComponentChange, Difference } from "../step.ts";

export interface ComponentDiff {
  readonly change: ComponentChange;
  readonly reason: string;
  readonly differences: readonly Difference[];
}

/** How one machine differs from its configuration. */
export interface MachineDiff {
  readonly config: MachineConfig;
  readonly facts: MachineFacts;
  readonly programs: readonly ProgramName[];
  readonly images: readonly ImageName[];
  readonly components: readonly ComponentDiff[];
  readonly orphaned: { readonly files: string[]; readonly programs: string[]; readonly images: string[] };
}

/** What a plan's earlier steps will have done to a machine by the time that its components are started. */
export interface Premise {
  readonly stopped?: readonly ComponentName[];
  /** Their static pods' manifests are gone. */
  readonly removed?: readonly ComponentName[];
  /** What its etcd member is told, if that is new. */
  readonly bootstrap?: EtcdBootstrap;
}

export function withBootstrap(component: Component, bootstrap: EtcdBootstrap | undefined): Component {
  return component.name === "etcd" && bootstrap ? withEtcdBootstrap(component, bootstrap) : component;
}

export function diffMachine(
  desired: Desired,
  config: MachineConfig,
  facts: MachineFacts,
  premise: Premise = {},
): MachineDiff {
  const { bootstrap = facts.etcdBootstrap } = premise;
  const { programs, images } = desired.release;
  const components = config.components.map((component) => withBootstrap(component, bootstrap));
  const programNames = [...new Set(components.flatMap((component) => component.programs))];
  const imageNames = [...new Set(components.flatMap((component) => component.images))];
  const paths = new Set(components.flatMap((component) => component.files.map((file) => file.path)));
  const directories = programNames.map((name) => programs[name].directory);
  const storeNames = [...imageNames.map((name) => images[name].storeName), ...addonStoreNames(desired)];
  const differing = components.flatMap(
    (component) => diffComponent(desired, config, component, facts, { ...premise, bootstrap }) ?? [],
  );
  // A run adds pins after it has rendered, which by itself is no reason for the next to take a step.
  const onlyPins = differing.every(({ change }) => change.how === "update" && `${change.paths}` === BACKUP_LOCK_COPY);
  return {
    config,
    facts,
    programs: programNames.filter((name) => !facts.programs.includes(programs[name].directory)),
    images: imageNames.filter((name) => !facts.images.includes(images[name].storeName)),
    components: onlyPins && facts.files[BACKUP_LOCK_COPY] ? [] : differing,
    orphaned: {
      files: Object.keys(facts.files).filter((path) => !paths.has(path) && !isParked(path)),
      // Containers that an older containerd started still call its runc.
      programs: facts.programs.filter((path) => !directories.includes(path) && !path.includes("/containerd/")),
      images: facts.images.filter((name) => !storeNames.includes(name) && knowsImage(desired, name)),
    },
  };
}

/** To a run that reads no addon, an image of no release may be an addon's. */
function knowsImage({ addons, release, updatesFrom }: Desired, name: string): boolean {
  const images = [release, updatesFrom?.release].flatMap((each) => Object.values(each?.images ?? {}));
  return addons !== undefined || images.some(({ storeName }) => storeName === name);
}

export function changesOf(
  diff: MachineDiff,
  names: readonly ComponentName[],
  ...hows: readonly ComponentChange["how"][]
): ComponentDiff[] {
  return diff.components.filter(({ change }) => names.includes(change.name) && hows.includes(change.how));
}

function diffComponent(
  desired: Desired,
  config: MachineConfig,
  component: Component,
  facts: MachineFacts,
  { stopped, removed, bootstrap }: Premise,
): ComponentDiff | undefined {
  const { name, runtime } = component;
  const gone = runtime.kind === "staticPod" && removed?.includes(name) && runtime.manifest;
  const found = ({ path }: MachineFile): ObservedFile | undefined => (path === gone ? undefined : fileAt(facts, path));
  const runs = facts.running[name] !== undefined && !stopped?.includes(name);
  const isCurrent = runs && runsAsRendered(facts, component);
  const rewritten = component.files.filter((file) => found(file)?.sha256 !== digestOf(file));
  const differing = component.files.filter((file) => rewritten.includes(file) || found(file)?.mode !== file.mode);
  const disabled = runtime.kind === "unit" && facts.disabledUnits.includes(runtime.unit);
  const drift = (file: MachineFile): boolean => isCurrent && !file.passive;
  const diff = (how: ComponentChange["how"], reason: string): ComponentDiff => ({
    change: {
      name,
      how,
      paths: differing.map((file) => file.path),
      ...(name === "etcd" && bootstrap && { bootstrap }),
    },
    reason,
    differences: differing.map((file) => ({
      subject: file.path,
      change: found(file) ? "change" : "add",
      ...(drift(file) && { drift: true }),
      ...((typeof file.content !== "string" || found(file)?.secret) && { secret: true }),
    })),
  });

  if (runtime.kind !== "files") {
    if (!runs) return diff("start", facts.record ? "found stopped" : "");
    // No pod starts until it is mended, so it goes first, as one that is down does. Containers outlive its restart.
    if (name === "containerd" && facts.runtimeProblem) return diff("start", facts.runtimeProblem);
    if (facts.running[name] === KUBEADM_REVISION) return diff("restart", "kubeadm set it up");
    if (!isCurrent) return diff("restart", whyChanged(desired, config, name, rewritten));
    const edited = rewritten.filter(drift);
    if (edited.length > 0) return diff("restart", `${baseNames(edited)} changed by hand`);
  }
  if (disabled) return diff("update", "it would not start at boot");
  return differing.length > 0 ? diff("update", `${baseNames(differing)} changed`) : undefined;
}

function whyChanged(
  desired: Desired,
  config: MachineConfig,
  name: ComponentName,
  files: readonly MachineFile[],
): string {
  if (files.length === 0) return "it still runs an earlier configuration";
  const serving = name === "kube-apiserver" ? desired.reissued?.[`apiserver/${config.machine.name}`] : undefined;
  return serving ? `its certificate ${serving}` : `${baseNames(files)} changed`;
}

function baseNames(files: readonly MachineFile[]): string {
  const names = files.map((file) => file.path.slice(file.path.lastIndexOf("/") + 1));
  return names.length > 3 ? `${names.slice(0, 2).join(", ")} and ${names.length - 2} more` : names.join(", ");
}
