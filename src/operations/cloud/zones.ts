import { BadInput } from "../../base/errors.ts";
import { GENERATION_LABEL, POOL_LABEL } from "../../config/boot.ts";
import type { KubeClient } from "../../kube/client.ts";
import { isReady, type Node, type Pod, type Volume } from "../../kube/types.ts";
import { asLocal, VOLUMES } from "../../kube/volumes/local-volumes.ts";
import type { Group } from "../../platforms/cloud/model.ts";

/** What decides where a disk can be attached. */
export interface Layout {
  readonly nodes: readonly Node[];
  readonly volumes: readonly Volume[];
  readonly pods: readonly Pod[];
}

/** A disk in one zone that depends on the Nodes of a group that goes. */
export interface Dependent {
  /** `NAMESPACE/NAME` */
  readonly claim: string;
  /** The Node label that its driver goes by, and that label's value. */
  readonly label: string;
  readonly zone: string;
  /** The pool that must take it over. */
  readonly pool: string;
  /** Its pod may be bound to that pool, so no other pool's Node will do. */
  readonly inUse: boolean;
}

export async function readLayout(client: KubeClient): Promise<Layout> {
  const [nodes, all] = await Promise.all([client.list<Node>("/api/v1/nodes"), client.list<Volume>(VOLUMES)]);
  const volumes = all.filter((volume) => placeOf(volume) !== undefined);
  return { nodes, volumes, pods: volumes.length > 0 ? await client.list<Pod>("/api/v1/pods") : [] };
}

export function isOfGroup({ metadata: { labels } }: Node, { pool, generation }: Group): boolean {
  return labels?.[POOL_LABEL] === pool.name && labels[GENERATION_LABEL] === generation;
}

function placeOf(volume: Volume): Pick<Dependent, "claim" | "label" | "zone"> | undefined {
  const { claimRef, nodeAffinity } = volume.spec;
  if (!claimRef || volume.status?.phase === "Released" || asLocal(volume)) return undefined;
  const places = (nodeAffinity?.required?.nodeSelectorTerms ?? [])
    .flatMap(({ matchExpressions = [] }) => matchExpressions)
    .filter(({ key, operator }) => operator === "In" && key.endsWith("/zone"))
    .flatMap(({ key, values = [] }) => values.map((zone) => ({ label: key, zone })));
  // A disk that is kept in several zones is not stranded by the loss of one.
  const [place] = new Set(places.map(({ zone }) => zone)).size === 1 ? places : [];
  return place && { ...place, claim: `${claimRef.namespace}/${claimRef.name}` };
}

function isOpen({ spec }: Node): boolean {
  return !spec?.unschedulable && !spec?.taints?.some(({ effect }) => effect !== "PreferNoSchedule");
}

export function dependentsOf({ nodes, volumes, pods }: Layout, going: readonly Group[]): Dependent[] {
  const goes = (node: Node): boolean => going.some((group) => isOfGroup(node, group));
  const users = new Map(
    pods.flatMap(({ metadata, spec }) =>
      (spec.volumes ?? []).map((each) => [
        `${metadata.namespace}/${each.persistentVolumeClaim?.claimName}`,
        spec.nodeName,
      ]),
    ),
  );
  return volumes.flatMap((volume): Dependent[] => {
    const place = placeOf(volume);
    if (!place) return [];
    const near = nodes.filter(({ metadata }) => metadata.labels?.[place.label] === place.zone);
    const user = near.find(({ metadata }) => metadata.name === users.get(place.claim));
    const holder = user ?? (near.some((node) => !goes(node) && isOpen(node)) ? undefined : near.find(goes));
    if (!holder || !goes(holder)) return [];
    return [{ ...place, pool: String(holder.metadata.labels?.[POOL_LABEL]), inUse: user !== undefined }];
  });
}

/** Clouds spread a group evenly, so one with as many instances as zones has an instance in each. */
export function covering(group: Group, dependents: readonly Dependent[]): Group {
  const { name, count } = group.pool;
  const own = dependents.filter(({ pool }) => pool === name);
  // Azure's labels have the region before the zone's number.
  const isIn = (disk: Dependent, zone: string): boolean => disk.zone === zone || disk.zone.endsWith(`-${zone}`);
  const needed = group.zones.filter((zone) => own.some((disk) => isIn(disk, zone)));
  const outside = own.filter((disk) => !needed.some((zone) => isIn(disk, zone)));
  if (outside.length > 0 || needed.length > count) {
    const mend = outside.length > 0 ? "Let the pool use those zones" : `Raise the pool's count to ${needed.length}`;
    throw new BadInput("cloud.volume-stranded", `the new group of ${name} would leave disks in a zone with no Node`, {
      evidence: (outside.length > 0 ? outside : own).map(diskLabel),
      fix: `No Node was drained. ${mend}, or give a claim up with --allow-volume-loss.`,
    });
  }
  if (needed.length === 0 || count >= group.zones.length) return group;
  const chosen = [...new Set([...needed, ...group.zones])].slice(0, count);
  return { ...group, zones: group.zones.filter((zone) => chosen.includes(zone)) };
}

/** Those that no Node could take as yet. A disk's driver labels a Node some time after it is Ready. */
export function stranded({ nodes }: Layout, dependents: readonly Dependent[], going: readonly Group[]): Dependent[] {
  const staying = nodes.filter((node) => isReady(node) && !going.some((group) => isOfGroup(node, group)));
  const takes = (node: Node, { label, zone, pool, inUse }: Dependent): boolean =>
    node.metadata.labels?.[label] === zone && (node.metadata.labels[POOL_LABEL] === pool || (!inUse && isOpen(node)));
  return dependents.filter((disk) => !staying.some((node) => takes(node, disk)));
}

export function diskLabel({ claim, zone }: Dependent): string {
  return `${claim} is in ${zone}`;
}
