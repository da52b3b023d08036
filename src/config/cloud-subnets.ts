import { nthSubnet, parseCidr } from "../net/cidr.ts";

/**
 * A new network is cut in quarters. Named machines have one to themselves, so the cloud never hands out an address
 * that Bootkeel means to use, and a pool's instance can never have a controller's.
 */
export const SUBNET_USES = ["machines", "pools", "edge"] as const;
export type SubnetUse = (typeof SUBNET_USES)[number];

export const MOST_ZONES = 4;

export function subnetRange(network: string, use: SubnetUse): string {
  return nthSubnet(network, parseCidr(network).prefix + 2, SUBNET_USES.indexOf(use));
}

/** One zone's share of a quarter. */
export function zoneRange(network: string, use: SubnetUse, zone: number): string {
  return nthSubnet(subnetRange(network, use), parseCidr(network).prefix + 4, zone);
}

export function canHoldSubnets(network: string): boolean {
  const { family, prefix } = parseCidr(network);
  return family === 4 && prefix >= 16 && prefix <= 20;
}
