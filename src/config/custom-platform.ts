/** A machine of the cluster file, as a platform of the user's own is told of it. */
export interface CustomMachine {
  readonly name: string;
  readonly role: "control-plane" | "worker" | "etcd";
  /** The address that the file gives it. */
  readonly address: string;
  readonly group?: string;
}

export interface CustomPlatformContext {
  /** Random, and saved before any machine is made. Label what you make with it, and touch nothing else. */
  readonly clusterId: string;
  readonly signal: AbortSignal;
}

/** Makes, finds and removes the machines of an `ssh` cluster. Any call may be repeated after an interruption. */
export interface CustomPlatform {
  /** The machines of this cluster that exist. It must throw if it cannot tell: one that is left out is made anew. */
  list(context: CustomPlatformContext): Promise<readonly { readonly name: string; readonly running: boolean }[]>;
  /** Makes the machine, or starts it if it exists, and resolves once it takes SSH connections. */
  start(machine: CustomMachine, context: CustomPlatformContext): Promise<void>;
  /** Deletes the machine and its disks. */
  remove(name: string, context: CustomPlatformContext): Promise<void>;
}
