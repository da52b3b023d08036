import { controllersOf } from "../../config/machine.ts";
import type { Component, ComponentName } from "../../render/machine-config.ts";
import {
  CHECKPOINT_REVISION,
  HOSTABLE,
  HOSTED_LABEL,
  HOSTED_REVISION,
  type Hostable,
  staticPaths,
} from "../../render/self-hosting/names.ts";
import { type Desired, digestOf, everyMachine } from "../desired.ts";
import { factsOf, type MachineFacts, type Observed, type ObservedFile } from "../observed.ts";

/** How one controller runs its control plane. */
export interface SelfHosting {
  readonly name: string;
  /** `mixed` is all that lies between: a pivot that was cut short, a checkpoint at work, a pod that is down. */
  readonly state: "static" | "hosted" | "mixed";
  /** Its API server serves, and the static one can be started beside it and proven. */
  readonly canOverlap: boolean;
}

export function selfHostingOf(desired: Desired, observed: Observed): SelfHosting[] {
  return controllersOf(everyMachine(desired)).flatMap(({ name }): SelfHosting[] => {
    const facts = factsOf(observed, name);
    if (!facts) return [];
    const node = observed.api?.nodes.find(({ metadata }) => metadata.name === name);
    const labelled = node?.metadata.labels?.[HOSTED_LABEL] !== undefined;
    const has = (path: string): boolean => path in facts.files;
    const isHosted = (each: Hostable): boolean =>
      facts.running[each] === HOSTED_REVISION && has(staticPaths(each).parked) && !has(staticPaths(each).manifest);
    const isStatic = (each: Hostable): boolean => !has(staticPaths(each).parked) && !isTakenOver(facts, each);
    if (!labelled && HOSTABLE.every(isStatic)) return [{ name, state: "static", canOverlap: false }];

    const serving = observed.api?.serving.includes(name) ?? false;
    const { manifest, parked } = staticPaths("kube-apiserver");
    // The proof takes the agent's code and certificate, which a restore has yet to bring.
    const provable = has(parked) || (has(manifest) && facts.running.agent !== undefined);
    const canOverlap = serving && facts.running.kubelet !== undefined && provable;
    return [{ name, state: labelled && serving && HOSTABLE.every(isHosted) ? "hosted" : "mixed", canOverlap }];
  });
}

/** A DaemonSet's pod or a checkpoint runs in place of its static pod. */
export function isTakenOver({ running }: MachineFacts, name: ComponentName): boolean {
  return running[name] === HOSTED_REVISION || running[name] === CHECKPOINT_REVISION;
}

const PARKED_AT = new Map(HOSTABLE.map((name) => [staticPaths(name).manifest, staticPaths(name).parked]));

export function isParked(path: string): boolean {
  return [...PARKED_AT.values()].includes(path);
}

/** A rendered file as it is on the machine: in its place, or parked. */
export function fileAt({ files }: MachineFacts, path: string): ObservedFile | undefined {
  return files[path] ?? files[PARKED_AT.get(path) ?? path];
}

/** A controller's files change only while it is on static pods, so a parked manifest says what its DaemonSet's pod runs. */
export function runsAsRendered(facts: MachineFacts, { name, revision, runtime, files }: Component): boolean {
  if (runtime.kind !== "staticPod" || !isTakenOver(facts, name)) return facts.running[name] === revision;
  return files.some((file) => file.path === runtime.manifest && digestOf(file) === fileAt(facts, file.path)?.sha256);
}
