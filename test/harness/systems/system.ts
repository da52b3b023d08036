import type { JsonObject } from "../../../src/base/json.ts";
import type { PlainHosts } from "../plain-hosts.ts";
import type { Project } from "../project.ts";

/** The running machines of one row of the `systems` soak, on which nothing is installed yet. */
export interface System {
  /** Where Bootkeel's commands run. It is destroyed when the test ends. */
  readonly network: PlainHosts;
  /** The workload's client runs on the first, and its server on the last. */
  readonly names: readonly [string, ...string[]];
  /** The cluster file's `machines`, and any other keys that the row needs. */
  readonly cluster: JsonObject;
  /** How long any one wait may take. */
  readonly patienceSeconds: number;
  /** Matches the paths that the system's own programs change as they run, which are no leftovers. */
  readonly ownFiles?: RegExp;
  /** Matches the command lines of a container runtime that the system had before. */
  readonly ownProcesses?: RegExp;
  /** Runs a script as root under `set -e`, and gives its standard output or throws. */
  sh(name: string, script: string): Promise<string>;
  /** Restarts every machine, and returns when they take scripts again. */
  reboot(): Promise<void>;
  /** Runs before the first `apply`. */
  beforeInstall?(project: Project): Promise<void>;
  /** Puts programs and images in place, once the machines' files have been listed. */
  seed?(): Promise<void>;
  /** Runs once, when the workload and its policy are in place. */
  afterInstall?(project: Project): Promise<void>;
  /** The row's own assertions on the running cluster. Runs after each `check`. */
  afterCheck?(project: Project): Promise<void>;
  afterDestroy?(): Promise<void>;
}

/** Rows by name. Each starts inside its test, so it can give `onTestFinished` whatever else it must stop. */
export type Rows = Readonly<Record<string, () => Promise<System>>>;
