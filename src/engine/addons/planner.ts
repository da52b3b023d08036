import { namesOf } from "../../base/named.ts";
import type { Cluster } from "../../config/cluster.ts";
import { hasExternalProvider, UNINITIALIZED_TAINT } from "../../config/external-provider.ts";
import type { Workload } from "../../kube/types.ts";
import { identityOf } from "../../render/addons/normalize.ts";
import { isSecret, NO_ADDONS, type ResolvedAddon } from "../../render/addons/resolved.ts";
import { type Desired, objectKey } from "../desired.ts";
import type { ObservedApi } from "../observed.ts";
import type { After, Graph } from "../planner/graph.ts";
import type { MachineSteps } from "../planner/machine-steps.ts";
import type { Difference } from "../step.ts";
import { referencesOf } from "./record.ts";

export function importAddonImages({ addons = NO_ADDONS }: Desired, machine: MachineSteps, after: After): After {
  const images = addons.images
    .filter(({ storeNames }) => !storeNames.every((name) => machine.diff.facts.images.includes(name)))
    .map(({ identity }) => identity);
  if (images.length === 0) return after;
  const summary = `import ${images.map((identity) => identity.replace(/@.*/, "").split("/").at(-1)).join(", ")}`;
  return machine.add("addon-images", { summary, after, action: { kind: "importAddonImages", images } });
}

/** Adds the addons' steps to the graph. Each method adds nothing where there is nothing to do. */
export class AddonSteps {
  readonly #graph: Graph;
  readonly #addons: readonly ResolvedAddon[];
  readonly #observed: ObservedApi["addons"];
  /** The last step so far of each addon that changes. */
  readonly #last = new Map<string, After>();

  /** A run that is for one machine leaves addons alone. */
  constructor(graph: Graph, desired: Desired, api: ObservedApi | undefined, only: string | undefined) {
    this.#graph = graph;
    this.#addons = only === undefined ? withManagerFirst(desired.cluster, desired.addons?.addons ?? []) : [];
    this.#observed = only === undefined ? api?.addons : undefined;
  }

  /** What Nodes need. None can be waited for yet, since it may itself need the Nodes. */
  applyEarly(after: After): After {
    return this.#addons.filter(({ early }) => early).flatMap((addon) => this.#apply(addon, after));
  }

  awaitEarly(after: After): After {
    return [...after, ...this.#addons.filter(({ early }) => early).flatMap((addon) => this.#await(addon, after))];
  }

  /** The other addons, and then whatever has left the file. */
  finish(after: After): void {
    for (const addon of this.#addons.filter(({ early }) => !early)) {
      this.#apply(addon, after);
      this.#await(addon, []);
    }
    this.#prune([...after, ...[...this.#last.values()].flat()]);
  }

  #apply(addon: ResolvedAddon, after: After): After {
    const { name } = addon;
    const observed = this.#observed;
    const record = observed?.records.find((each) => each.name === name);
    const objects = addon.objects
      .map(({ object }) => object)
      .filter((object) => !observed || identityOf(object) in observed.differing);
    const isRecorded = record?.revision === addon.revision && record.prune === addon.prune && !record.unfinished;
    if (objects.length === 0 && isRecorded && Boolean(record.secret) === addon.secret) return [];
    // Of every record, since an object may have moved here from another addon.
    const heldSecrets = new Set(observed?.records.flatMap((each) => (each.secret ? each.objects.map(identityOf) : [])));
    const differences = objects.map((object): Difference => {
      const found = observed?.differing[identityOf(object)];
      const secret = addon.secret || isSecret(object) || heldSecrets.has(identityOf(object));
      return {
        subject: objectKey(object),
        change: (found?.missing ?? true) ? "add" : "change",
        ...(found?.drift && { drift: true }),
        ...(secret ? { secret } : found?.lines.length && { lines: found.lines }),
      };
    });
    const hooks = addon.hooks.length > 0 && record?.revision !== addon.revision ? ", with its chart's hooks" : "";
    const step = this.#graph.add(`addon:${name}`, {
      summary: `${record?.revision ? "update" : "install"} the addon ${name}${hooks}`,
      after: [...after, ...withEarlier(this.#addons, addon.after).flatMap((other) => this.#last.get(other) ?? [])],
      differences,
      action: { kind: "applyAddon", addon: name, objects: objects.map(identityOf) },
    });
    this.#last.set(name, step);
    return step;
  }

  #await({ name, wait }: ResolvedAddon, after: After): After {
    const applied = this.#last.get(name);
    if (!applied) return [];
    const summary = wait ? `wait for the addon ${name}` : `record the addon ${name}`;
    const action = { kind: "awaitAddon", addon: name } as const;
    const step = this.#graph.add(`await-addon:${name}`, { summary, after: [...after, ...applied], action });
    this.#last.set(name, step);
    return step;
  }

  #prune(after: After): void {
    const { records = [], orphaned = [] } = this.#observed ?? {};
    const addons = records
      .filter(({ name, objects }) => {
        const addon = this.#addons.find((each) => each.name === name);
        const wanted = new Set(addon && referencesOf(addon).map(identityOf));
        return !addon || objects.some((object) => !wanted.has(identityOf(object)));
      })
      .map(({ name }) => name);
    if (addons.length === 0) return;
    const objects = orphaned.filter(({ kept }) => !kept).map(({ object, forced }) => ({ ...object, forced }));
    this.#graph.add("prune-addons", {
      summary: `${objects.length > 0 ? "delete" : "let go of"} what has left the addon${addons.length > 1 ? "s" : ""} ${addons.join(", ")}`,
      after,
      differences: objects.map((object) => ({ subject: objectKey(object), change: "remove" })),
      action: { kind: "pruneAddons", addons, objects },
    });
  }
}

/**
 * No other addon's pod starts before an outside controller manager has run. It is known by its naming the taint that
 * it is to remove, and goes first, with whatever it comes after.
 */
function withManagerFirst(cluster: Cluster, addons: readonly ResolvedAddon[]): readonly ResolvedAddon[] {
  const isManager = ({ objects }: ResolvedAddon): boolean =>
    objects.some(({ object }) =>
      (object as Workload).spec?.template?.spec?.tolerations?.some(({ key }) => key === UNINITIALIZED_TAINT),
    );
  const first = hasExternalProvider(cluster) ? withEarlier(addons, namesOf(addons.filter(isManager))) : [];
  return addons.map((addon) => (first.includes(addon.name) ? { ...addon, early: true } : addon));
}

/** These addons, and all that they come after. */
function withEarlier(addons: readonly ResolvedAddon[], names: readonly string[]): string[] {
  const all = new Set(names);
  for (const name of all)
    for (const earlier of addons.find((each) => each.name === name)?.after ?? []) all.add(earlier);
  return [...all];
}
