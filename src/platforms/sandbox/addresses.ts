import { BadInput } from "../../base/errors.ts";
import type { DeclaredMachine, Machine } from "../../config/machine.ts";
import { type Family, familyOf } from "../../net/address.ts";
import { cidrContains, nthAddress, parseCidr } from "../../net/cidr.ts";

export interface AddressPlan {
  /** Whose `subnets` they are, for errors. The default is `sandbox`. */
  readonly platform?: string;
  readonly subnets: readonly string[];
  /** The cluster's families, primary first. Every machine gets an address of each. */
  readonly families: readonly Family[];
  readonly reserved: readonly string[];
}

export function gatewayOf(subnet: string): string {
  return nthAddress(subnet, 1);
}

export function subnetOf(subnets: readonly string[], address: string, machine: string, platform = "sandbox"): string {
  const subnet = subnets.find((candidate) => cidrContains(candidate, address));
  if (subnet && address !== gatewayOf(subnet) && address !== nthAddress(subnet, 0)) return subnet;
  const problem = subnet ? `is kept for the gateway of ${subnet}` : `lies in none of ${subnets.join(", ")}`;
  throw new BadInput(`${platform}.bad-address`, `${address} ${problem}`, {
    where: machine,
    fix: `Leave the address out, choose another, or add its network to platform.${platform}.subnets.`,
  });
}

/** An address in the file comes first, then the one that the machine had, then the lowest free one. */
export function placeMachines(
  { platform = "sandbox", subnets, families, reserved }: AddressPlan,
  machines: readonly DeclaredMachine[],
  previous: readonly Machine[],
): Machine[] {
  const declared = new Set([...reserved, ...machines.flatMap((machine) => machine.addresses)]);
  // A machine that is being removed still holds its address.
  const taken = new Set([...declared, ...previous.flatMap((machine) => machine.addresses)]);

  return machines.map((machine) => {
    const had = previous.find(({ name }) => name === machine.name)?.addresses ?? [];
    const candidates = [...machine.addresses, ...had.filter((address) => !declared.has(address))];
    const addresses = [...new Set([...families, ...machine.addresses.map(familyOf)])].map((family) => {
      const address =
        candidates.find((known) => familyOf(known) === family) ?? freeAddress(subnets, family, taken, platform);
      subnetOf(subnets, address, machine.name, platform);
      taken.add(address);
      return address;
    });
    return { ...machine, addresses, address: String(addresses[0]) };
  });
}

function freeAddress(subnets: readonly string[], family: Family, taken: ReadonlySet<string>, platform: string): string {
  const subnet = subnets.find((candidate) => familyOf(candidate) === family);
  const size = subnet ? parseCidr(subnet).size : 0n;
  for (let n = size >= 256n ? 11 : 2; subnet && n < size - 1n; n++) {
    if (!taken.has(nthAddress(subnet, n))) return nthAddress(subnet, n);
  }
  const problem = subnet ? `${subnet} has no address left` : `there is no IPv${family} subnet`;
  throw new BadInput(`${platform}.no-address`, problem, {
    fix: `Give platform.${platform}.subnets an IPv${family} range with room for every machine.`,
  });
}
