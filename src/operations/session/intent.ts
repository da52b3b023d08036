import type { Desired } from "../../engine/desired.ts";
import type { Observed } from "../../engine/observed.ts";
import type { Planned } from "../../engine/planner/index.ts";
import type { Scope } from "../../engine/planner/planning.ts";

export type Planner = (desired: Desired, observed: Observed) => Planned;

/** What a run sets out to do. All else about its reach follows from this: see `reachOf`. */
export type Intent =
  /** Bring the infrastructure, the machines and the addons to the file. */
  | ({ readonly kind: "apply" } & Scope)
  /** As `apply`, on the infrastructure that exists: after new keys, or after a restore. */
  | { readonly kind: "sync" }
  /** Set up one machine, and do nothing else that is pending. */
  | { readonly kind: "add"; readonly machine: string }
  /** Take one machine out, although the file may have it, and do nothing else that is pending. */
  | { readonly kind: "remove"; readonly machine: string }
  /** Work on the cluster as it is installed: no new machine, no upgrade and no addon. */
  | { readonly kind: "maintain" }
  /** Give an adopted cluster back to kubeadm. */
  | { readonly kind: "undo-adoption" }
  /** Put a backup back, with a planner that asks neither etcd nor the API, which may be broken. */
  | { readonly kind: "restore"; readonly planner: Planner };

export interface Reach extends Scope {
  /** Plan as though this machine had left the file. */
  readonly without?: string;
  /** Leave out new machines, other than `only`, and begin no upgrade. */
  readonly asInstalled: boolean;
  /** Neither read nor touch any addon, so that no chart is needed, and no addon has to be ready. */
  readonly ignoresAddons?: boolean;
}

export function reachOf(intent: Intent): Reach {
  switch (intent.kind) {
    case "apply": {
      const { only, prepareOnly, withoutAddons } = intent;
      return { only, prepareOnly, withoutAddons, asInstalled: only !== undefined };
    }
    case "sync":
      return { asInstalled: false };
    case "add":
      return { only: intent.machine, asInstalled: true };
    case "remove":
      // An addon that is not ready must not keep a machine from being taken out.
      return { only: intent.machine, without: intent.machine, withoutAddons: true, asInstalled: true };
    case "maintain":
    case "undo-adoption":
      return { asInstalled: true, ignoresAddons: true };
    case "restore":
      return { asInstalled: true };
  }
}
