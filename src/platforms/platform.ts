import type { Task } from "../base/events.ts";
import type { JsonObject } from "../base/json.ts";
import type { PointerOptions } from "../boot/join/pointer.ts";
import type { Subject } from "../boot/join/token.ts";
import type { LoadedCluster, UserValues } from "../config/loaded.ts";
import type { DeclaredMachine, Machine } from "../config/machine.ts";
import type { Host } from "../host/host.ts";

export interface PlatformContext {
  readonly loaded: LoadedCluster;
  readonly values: UserValues;
  /** Random, and saved before any machine is made. What a platform makes carries it. */
  readonly clusterId: string;
  /** The state folder, which may be committed: pinned host keys go here, private keys never. */
  readonly stateDirectory: string;
  /** Forbids any change to the lock file. */
  readonly locked?: boolean;
  readonly origin: "upstream" | "packages";
  /** The Ignition config from which a machine sets itself up. Undefined while the state has no keys, or is locked. */
  pointer?(subject: Subject, options?: PointerOptions): JsonObject | undefined;
}

/** Why a machine cannot be reached, if it cannot. */
export type Absence = "missing" | "stopped" | undefined;
export type Survey = Record<NonNullable<Absence>, string[]>;

export async function surveyOf(
  machines: readonly Machine[],
  absenceOf: (machine: Machine) => Absence | Promise<Absence>,
): Promise<Survey> {
  const found = await Promise.all(machines.map(absenceOf));
  const those = (how: Absence): string[] => machines.flatMap(({ name }, index) => (found[index] === how ? [name] : []));
  return { missing: those("missing"), stopped: those("stopped") };
}

/** Makes, finds and removes machines. It knows nothing of Kubernetes but the API's port. */
export interface Platform {
  /** Its machines share a kernel with the operator's, so kernel-wide settings must be left alone. */
  readonly sharesKernel: boolean;
  /** It makes its machines and can delete them whole. */
  readonly ownsMachines: boolean;
  /** Gives every machine its addresses, offline. Those in `previous` keep theirs. */
  place(machines: readonly DeclaredMachine[], previous: readonly Machine[]): Machine[];
  /** Which machines must be made or started before they can be reached. Changes nothing. */
  survey(machines: readonly Machine[], task: Task): Promise<Survey>;
  /** Makes or starts these machines, and returns when each takes connections. */
  start(machines: readonly Machine[], task: Task): Promise<void>;
  /** Takes the place of `systemctl reboot`, and returns as `start` does. */
  reboot?(machine: Machine, task: Task): Promise<void>;
  /** Deletes these machines, if it owns them, and forgets their host keys. */
  remove(machines: readonly Machine[], task: Task): Promise<void>;
  /** Removes everything that it made for this cluster. */
  destroy(task: Task): Promise<void>;
  connect(machine: Machine): Host;
  /** Where the operator's computer reaches this controller's API, as `host:port`. */
  apiAddress(controller: Machine): Promise<string>;
  /** What `apiAddress` may name besides loopback and the machines, for the API's certificate. Offline. */
  apiNames?(): Promise<readonly string[]>;
}
