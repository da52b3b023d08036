import { namesOf } from "../../base/named.ts";
import type { Machine } from "../../config/machine.ts";
import { areBackupCopies } from "../../render/backup.ts";
import type { ComponentName } from "../../render/machine-config.ts";
import type { Desired } from "../desired.ts";
import { factsOf, type MachineFacts, type Observed } from "../observed.ts";
import type { Step } from "../step.ts";
import type { After, Graph } from "./graph.ts";
import { type ComponentDiff, changesOf, diffMachine, type MachineDiff, type Premise } from "./machine-diff.ts";

const RUNTIME: readonly ComponentName[] = ["host", "files", "containerd"];
/** For the names that would mislead a reader. */
const SPELLINGS: Readonly<Record<string, string>> = { node: "Node.js", probe: "BusyBox", host: "host set-up" };

/** For those of `machines` that answer, and that the run may configure. */
export function stepsFor(
  graph: Graph,
  desired: Desired,
  observed: Observed,
  machines: readonly Machine[],
  premiseOf?: (name: string, facts: MachineFacts) => Premise,
): MachineSteps[] {
  const names = new Set(namesOf(machines));
  return desired.configs.flatMap((config) => {
    const { name } = config.machine;
    const facts = names.has(name) && factsOf(observed, name);
    return facts ? new MachineSteps(graph, desired, diffMachine(desired, config, facts, premiseOf?.(name, facts))) : [];
  });
}

/** Adds one machine's steps to the graph. Each method adds nothing where there is nothing to do. */
export class MachineSteps {
  readonly name: string;
  readonly role: Machine["role"];
  readonly diff: MachineDiff;
  readonly #graph: Graph;
  readonly #desired: Desired;
  #hostRolled = false;
  #hooked: boolean;

  constructor(graph: Graph, desired: Desired, diff: MachineDiff) {
    this.#graph = graph;
    this.#desired = desired;
    this.diff = diff;
    this.name = diff.config.machine.name;
    this.role = diff.config.machine.role;
    this.#hooked = diff.facts.hookPending;
  }

  add(name: string, step: Omit<Step, "id" | "machine">): After {
    return this.#graph.add(name, { ...step, machine: this.name });
  }

  /** Marks the machine as this cluster's before anything else is written to it. */
  record(): After {
    const { record, stateCopyDigest } = this.diff.facts;
    const { stateCopyDigest: wanted, updatesFrom } = this.#desired;
    const staleCopy =
      this.role === "control-plane" && !updatesFrom && (wanted === undefined || stateCopyDigest !== wanted);
    if (record && !staleCopy) return [];
    const summary = record ? "update its copy of the state" : "claim it for this cluster";
    return this.add("record", { summary, after: [], action: { kind: "record" } });
  }

  /** Programs, containerd and images: all that can be done ahead. With `alone`, a machine in service keeps its settings. */
  prepare(after: After, alone = false): After {
    const { programs, images, facts } = this.diff;
    const keepsSettings = alone && facts.running.kubelet !== undefined && facts.running.containerd !== undefined;
    let done = after;
    if (programs.length > 0) {
      const action = { kind: "installPrograms", programs } as const;
      done = this.add("programs", { summary: `install ${spelt(programs)}`, after: done, action });
    }
    if (!keepsSettings) done = this.start("runtime", RUNTIME, done);
    // The host's preparation finds the VIP's interface and etcd's mount, without which those pods cannot start.
    if (!keepsSettings && changesOf(this.diff, ["etcd", "keepalived"], "start", "restart").length > 0) {
      done = this.roll("roll-host", ["host"], done, undefined);
      this.#hostRolled = true;
    }
    if (images.length === 0) return done;
    const action = { kind: "importImages", images } as const;
    return this.add("images", { summary: `import the images of ${spelt(images)}`, after: done, action });
  }

  /** Starts those of `names` that are not running, and writes files that need no restart. */
  start(name: string, names: readonly ComponentName[], after: After): After {
    const changes = changesOf(this.diff, names, "start", "update");
    if (changes.length === 0) return after;
    const action = { kind: "start", components: changes.map(({ change }) => change) } as const;
    const quiet = changes.every(({ change }) => change.how === "update" && areBackupCopies(change.paths));
    return this.add(name, { ...described(changes), after: quiet ? after : this.openHooks(after), action });
  }

  /** Waits for those of `names` that `start` started. */
  awaitStarted(name: string, names: readonly ComponentName[], after: After): After {
    const started = changesOf(this.diff, names, "start").map(({ change }) => change.name);
    return this.awaitHealthy(name, started, after);
  }

  awaitHealthy(name: string, components: readonly ComponentName[], after: After): After {
    if (components.length === 0) return after;
    const action = { kind: "awaitHealthy", components } as const;
    return this.add(name, { summary: `wait for ${components.join(", ")}`, after, action });
  }

  restarts(names: readonly ComponentName[]): boolean {
    return this.#pendingRestarts(names).length > 0;
  }

  #pendingRestarts(names: readonly ComponentName[]): ComponentDiff[] {
    return changesOf(this.diff, names, "restart").filter(({ change }) => change.name !== "host" || !this.#hostRolled);
  }

  roll(
    name: string,
    names: readonly ComponentName[],
    after: After,
    disrupts: Step["disrupts"],
    newKubelet = false,
  ): After {
    const changes = this.#pendingRestarts(names);
    if (changes.length === 0) return after;
    const components = changes.map(({ change }) => change);
    const action = { kind: "roll", components, ...(newKubelet && { newKubelet }) } as const;
    return this.add(name, { ...described(changes), after: this.openHooks(after), disrupts, action });
  }

  prune(after: After): After {
    const { files, programs, images } = this.diff.orphaned;
    const subjects = [...files, ...programs, ...images];
    if (subjects.length === 0) return after;
    return this.add("tidy", {
      summary: "remove what is no longer needed",
      after: files.length > 0 ? this.openHooks(after) : after,
      action: { kind: "tidy", files, programs, images },
      differences: subjects.map((subject) => ({ subject, change: "remove" })),
    });
  }

  /** Begins a spell of changes with the user's `before` hook. */
  openHooks(after: After): After {
    const { hooks } = this.diff.config.machine.settings;
    if (this.#hooked || !(hooks?.before ?? hooks?.after)) return after;
    this.#hooked = true;
    return this.add("before", { summary: "run its before hook", after, action: { kind: "hook", when: "before" } });
  }

  closeHooks(after: After): After {
    if (!this.#hooked) return after;
    this.#hooked = false;
    return this.add("after", { summary: "run its after hook", after, action: { kind: "hook", when: "after" } });
  }
}

function spelt(names: readonly string[]): string {
  return names.map((name) => SPELLINGS[name] ?? name).join(", ");
}

function described(changes: readonly ComponentDiff[]): Pick<Step, "summary" | "differences"> {
  const groups = new Map<string, string[]>();
  for (const { change, reason } of changes) {
    const key = `${change.how}\n${reason}`;
    groups.set(key, [...(groups.get(key) ?? []), change.name]);
  }
  const phrases = [...groups].map(([key, names]) => {
    const [how, reason] = key.split("\n");
    return `${how} ${spelt(names)}${reason ? `: ${reason}` : ""}`;
  });
  const differences = new Map(changes.flatMap((each) => each.differences).map((each) => [each.subject, each]));
  return { summary: phrases.join("; "), differences: [...differences.values()] };
}
