import { type Cluster, podFamilies } from "../config/cluster.ts";
import { controllersOf, etcdMachinesOf, type Machine } from "../config/machine.ts";
import type { RenderInput } from "./input.ts";

/** The input, with what would otherwise be worked out again for every machine. */
export interface Context extends RenderInput {
  readonly controllers: readonly Machine[];
  readonly etcdMachines: readonly Machine[];
  readonly hasWorkers: boolean;
  /** Makes a value once for all the machines that ask with the same key. */
  shared<T>(key: readonly unknown[], make: () => T): T;
}

export function contextOf(input: RenderInput): Context {
  const made = new Map<string, unknown>();
  return {
    ...input,
    controllers: controllersOf(input.machines),
    etcdMachines: etcdMachinesOf(input.cluster, input.machines),
    hasWorkers: hasWorkers(input.cluster, input.machines),
    shared<T>(key: readonly unknown[], make: () => T): T {
      const id = JSON.stringify(key);
      if (!made.has(id)) made.set(id, make());
      return made.get(id) as T;
    },
  };
}

export function hasWorkers({ pools }: Cluster, machines: readonly Machine[]): boolean {
  return machines.some(({ role }) => role === "worker") || pools.some(({ join, count }) => join && count > 0);
}

/** Taken for the link's until that has been measured. */
export const ETHERNET_MTU = 1500;

/** The pods' MTU: the link's, less VXLAN's outer headers wherever packets may be wrapped. */
export function podMtu({ cluster, linkMtu }: Pick<RenderInput, "cluster" | "linkMtu">): number {
  const { mtu, encapsulation } = cluster.network;
  if (mtu !== undefined) return mtu;
  if (encapsulation === "none") return linkMtu;
  return linkMtu - (usesIpv6(cluster) ? 70 : 50);
}

export function usesIpv6(cluster: Cluster): boolean {
  return podFamilies(cluster.network).includes(6);
}
