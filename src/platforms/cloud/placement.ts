import type { CloudWithType } from "../../config/cloud.ts";
import { zoneRange } from "../../config/cloud-subnets.ts";
import type { DeclaredMachine, Machine } from "../../config/machine.ts";
import { cidrContains, nthAddress } from "../../net/cidr.ts";
import type { Instance } from "./model.ts";
import type { KnownOutputs } from "./record.ts";

/** Clouds keep a subnet's first few addresses for themselves. */
const FIRST_HOST = 11;
const PLACEHOLDER_IPV6 = "2001:db8::/64";

export interface Known {
  readonly previous: readonly Machine[];
  readonly instances: readonly Pick<Instance, "name" | "zone" | "address">[];
  readonly formerZones?: Readonly<Record<string, string>>;
  readonly outputs?: Pick<KnownOutputs, "instances" | "zones">;
}

export interface Placed {
  readonly machine: Machine;
  readonly zone: string;
}

/**
 * Spreads each role and pool over the zones. A machine keeps the place that it has. A new one gets the first free
 * address of its zone, which is only a placeholder where the cloud will choose.
 */
export function placeMachines(
  cloud: CloudWithType,
  dualStack: boolean,
  machines: readonly DeclaredMachine[],
  known: Known,
): Placed[] {
  const { zones, network } = cloud;
  const rangeOf = (zone: string): string =>
    network.id ? network.cidr : zoneRange(network.cidr, "machines", Math.max(0, zones.indexOf(zone)));
  const previous = new Map(known.previous.map((machine) => [machine.name, machine]));
  const instances = new Map(known.instances.map((instance) => [instance.name, instance]));
  const held = machines.map(({ name, addresses, settings }) => {
    const output = known.outputs?.instances[name];
    const address = addresses[0] ?? output?.address ?? previous.get(name)?.address ?? instances.get(name)?.address;
    const byAddress = address && !network.id ? zones.find((zone) => cidrContains(rangeOf(zone), address)) : undefined;
    const zone =
      instances.get(name)?.zone ??
      known.outputs?.zones[name] ??
      byAddress ??
      settings.instance?.zone ??
      known.formerZones?.[name];
    // One that does not hold the cluster yet is simply made again.
    const asked = settings.instance?.zone ?? zone;
    if (asked !== zone && !previous.has(name)) return { address: addresses[0], zone: asked };
    return { address, zone, ipv6: output?.ipv6 ?? previous.get(name)?.addresses[1] };
  });
  const taken = new Set([...held, ...known.previous, ...known.instances].map(({ address }) => address));
  const roles = machines.map(({ role, pool }) => [role, role === "worker" && pool].join());
  const chosen = held.map(({ zone }) => zone);

  return machines.map((machine, index) => {
    let { zone, address, ipv6 = nthAddress(PLACEHOLDER_IPV6, FIRST_HOST + index) } = held[index] ?? {};
    const load = (place: string): number =>
      chosen.filter((each, at) => each === place && roles[at] === roles[index]).length;
    zone ??= zones.reduce((least, other) => (load(other) < load(least) ? other : least));
    chosen[index] = zone;
    for (let host = FIRST_HOST; address === undefined; host++) {
      if (!taken.has(nthAddress(rangeOf(zone), host))) address = nthAddress(rangeOf(zone), host);
    }
    taken.add(address);
    return { zone, machine: { ...machine, address, addresses: dualStack ? [address, ipv6] : [address] } };
  });
}
