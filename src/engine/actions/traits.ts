import type { Action, ComponentChange, Interruption } from "../step.ts";

export type ActionKind = Action["kind"];
export type ActionOf<Kind extends ActionKind> = Extract<Action, { readonly kind: Kind }>;

/** What an action is. Code that treats some kinds differently asks here, and keeps no list of its own. */
export interface Traits<Own extends Action = Action> {
  /**
   * What it needs: only its own `machine`; the `cluster`, which is the API, etcd or other machines; the
   * `workstation`, where the platform, the state folder and the backups are; or the `agent` that has an OS reboot's turn.
   */
  readonly site: "machine" | "cluster" | "workstation" | "agent";
  /** It makes machines or the way to them, so the steps after it are planned again. */
  readonly provisions?: true;
  /** It changes nothing, so it is called off when another step fails. */
  readonly waits?: true;
  /** Its machine's etcd member or API server may stop, so the member first passes on its lead. */
  readonly stopsServing?: true;
  /** The release operator may take it in an update. A plan with any other kind is left for `apply`. */
  readonly inUpdates?: true;
  /** It changes or awaits the system workloads, which include a self-hosted control plane. */
  readonly systemWorkloads?: true;
  /** It only brings programs or images to its machine, so an update can still be called off after it. */
  readonly fetches?: true;
  /** Archives travel to its machine. */
  readonly receives?: true;
  /** Pods on its machine stop. */
  readonly stopsPods?: true;
  /** All that a user sees stop, where its machine leaves in good order. */
  readonly interrupts?: Interruption;
  /** Its summary belongs in a plan's overview. */
  readonly headline?: true;
  /** The components whose files it writes. */
  readonly changes?: (action: Own) => readonly ComponentChange[];
  /** It stops every component, and not only those in `changes`. */
  readonly stopsAll?: (action: Own) => boolean | undefined;
}

const TRAITS = {
  // Machines
  startMachines: { site: "workstation", provisions: true, headline: true },
  removeMachine: { site: "workstation", stopsPods: true },
  reboot: { site: "workstation", stopsServing: true, stopsPods: true, stopsAll: () => true },
  grantReboot: { site: "agent", stopsServing: true, stopsPods: true, stopsAll: () => true },
  runCommand: { site: "machine" },
  record: { site: "machine" },
  hook: { site: "machine", inUpdates: true },

  // Clouds
  runOpenTofu: { site: "workstation", provisions: true, headline: true },
  awaitController: { site: "workstation", provisions: true, waits: true },
  addGroups: { site: "workstation", headline: true },
  awaitGroup: { site: "workstation", waits: true },
  cordonGroup: { site: "workstation" },
  deleteGroup: { site: "workstation", headline: true },
  nameInstances: { site: "workstation" },
  forgetEndedInstances: { site: "workstation" },

  // Programs and images
  installPrograms: { site: "machine", inUpdates: true, fetches: true, receives: true },
  importImages: { site: "machine", inUpdates: true, fetches: true, receives: true },
  importAddonImages: { site: "machine", receives: true },
  keepStock: { site: "machine", inUpdates: true, receives: true },

  // Components
  start: { site: "machine", inUpdates: true, changes: ({ components }) => components },
  awaitHealthy: { site: "machine", waits: true, inUpdates: true },
  roll: {
    site: "machine",
    stopsServing: true,
    inUpdates: true,
    changes: ({ components }) => components,
    stopsAll: ({ newKubelet }) => newKubelet,
  },
  reconnectKubelet: { site: "machine", inUpdates: true },
  tidy: { site: "machine", inUpdates: true },
  stopServing: { site: "machine", stopsServing: true, stopsAll: () => true, interrupts: "api-server" },
  halt: { site: "machine", stopsAll: () => true },
  sweepProxyChains: { site: "machine" },

  // etcd
  addLearner: { site: "cluster" },
  promoteLearner: { site: "cluster" },
  removeMember: { site: "cluster", interrupts: "etcd-member" },
  setAsideEtcdData: { site: "machine" },
  defragmentEtcd: { site: "cluster" },
  liftEtcdAlarms: { site: "cluster" },
  stageSnapshot: { site: "workstation" },
  adoptSnapshot: { site: "machine" },
  backUp: { site: "workstation", inUpdates: true },

  // Objects and Nodes
  applyObjects: { site: "cluster", inUpdates: true, systemWorkloads: true },
  deleteObjects: { site: "cluster", inUpdates: true, systemWorkloads: true },
  awaitCluster: { site: "cluster", waits: true, inUpdates: true, systemWorkloads: true },
  shapeNodes: { site: "cluster" },
  cordon: { site: "cluster", inUpdates: true },
  drain: { site: "cluster", inUpdates: true, stopsPods: true },
  awaitEvicted: { site: "cluster", waits: true, inUpdates: true },
  uncordon: { site: "cluster", inUpdates: true },
  awaitNode: { site: "cluster", waits: true, inUpdates: true },
  renewClaim: { site: "cluster" },
  deleteNode: { site: "cluster" },
  forgetOldMachines: { site: "cluster" },

  // Addons
  applyAddon: { site: "cluster", headline: true },
  awaitAddon: { site: "cluster", waits: true },
  pruneAddons: { site: "cluster", headline: true },

  // Self-hosting
  unhost: { site: "machine", inUpdates: true },
  host: { site: "machine", inUpdates: true },
  awaitHosted: { site: "machine", waits: true, inUpdates: true },
  awaitRequiredPods: { site: "cluster", waits: true, inUpdates: true },
  park: { site: "machine", inUpdates: true },
  dropCheckpoints: { site: "machine" },
  runCheckpoints: { site: "machine" },
  awaitControlPlane: { site: "cluster", waits: true },

  // Adoption
  claimFromKubeadm: { site: "workstation" },
  retireKubeadm: { site: "workstation" },
  takeObjects: { site: "workstation" },
  takeProxy: { site: "workstation" },
  forgetKubeadm: { site: "workstation" },
  putBackObjects: { site: "workstation" },
  swapProxy: { site: "workstation" },
  giveBack: {
    site: "workstation",
    stopsServing: true,
    changes: ({ components }) => components.map((name) => ({ name, how: "restart", paths: [] })),
  },
  leaveToKubeadm: { site: "workstation" },

  // Rotation
  forgetServingCertificate: { site: "machine" },
  settleKubelet: { site: "workstation" },
  awaitPublishedBundle: { site: "workstation", waits: true },
  awaitMountedCopies: { site: "workstation", waits: true },
  replacePods: { site: "workstation" },
  rewriteSecrets: { site: "workstation" },
  reissueTokenSecrets: { site: "workstation" },
  withdrawOldAuthorities: { site: "workstation" },
  requireNewInstances: { site: "workstation" },
} as const satisfies { readonly [Kind in ActionKind]: Traits<ActionOf<Kind>> };

export type KindAt<Site extends Traits["site"]> = {
  [Kind in ActionKind]: (typeof TRAITS)[Kind]["site"] extends Site ? Kind : never;
}[ActionKind];

export function traitsOf({ kind }: Pick<Action, "kind">): Traits {
  return TRAITS[kind] as Traits;
}

export function changesIn(action: Action): readonly ComponentChange[] {
  return traitsOf(action).changes?.(action) ?? [];
}

/** The components that it stops or starts. */
export function restartedBy(action: Action): "all" | ComponentChange["name"][] {
  if (traitsOf(action).stopsAll?.(action)) return "all";
  return changesIn(action).flatMap(({ name, how }) => (how === "update" ? [] : name));
}

/** Whether a node controller takes this action from the release operator. Orders are read from the API, so any kind may come. */
export function isNodeRequest({ kind }: { readonly kind: string }): boolean {
  const traits = Object.hasOwn(TRAITS, kind) ? traitsOf({ kind: kind as ActionKind }) : undefined;
  return traits?.site === "machine" && traits.inUpdates === true;
}
