import { BootkeelError } from "../base/errors.ts";
import { addressFromNumber, addressToNumber, canonicalAddress, type Family, familyOf } from "./address.ts";

export interface Cidr {
  readonly family: Family;
  /** The address as given, which may have host bits: `10.0.0.7` of `10.0.0.7/24`. */
  readonly address: string;
  /** The range's first address. */
  readonly network: string;
  readonly prefix: number;
  /** `network/prefix`. */
  readonly text: string;
  readonly first: bigint;
  readonly size: bigint;
}

export function addressBits(family: Family): number {
  return family === 4 ? 32 : 128;
}

export function tryParseCidr(text: string): Cidr | undefined {
  const [, addressText = "", prefixText] = /^([^/]+)\/(0|[1-9]\d{0,2})$/.exec(text) ?? [];
  const address = canonicalAddress(addressText);
  if (address === undefined) return undefined;
  const family = familyOf(address);
  const prefix = Number(prefixText);
  if (prefix > addressBits(family)) return undefined;
  const size = 1n << BigInt(addressBits(family) - prefix);
  const first = (addressToNumber(address) / size) * size;
  const network = addressFromNumber(first, family);
  return { family, address, network, prefix, text: `${network}/${prefix}`, first, size };
}

export function parseCidr(text: string): Cidr {
  const cidr = tryParseCidr(text);
  if (cidr) return cidr;
  throw new BootkeelError("net.bad-range", `${JSON.stringify(text)} is not an address range`, {
    fix: "Write an address and a prefix length, such as 10.244.0.0/16.",
  });
}

/** False for an address of the other family, and for text that is no address. */
export function cidrContains(cidr: string, address: string): boolean {
  const { family, first, size } = parseCidr(cidr);
  if (canonicalAddress(address) === undefined || familyOf(address) !== family) return false;
  const value = addressToNumber(address);
  return value >= first && value < first + size;
}

export function cidrsOverlap(a: string, b: string): boolean {
  return cidrContains(a, parseCidr(b).network) || cidrContains(b, parseCidr(a).network);
}

/** Counts from 0, the network's own address. */
export function nthAddress(cidr: string, n: number): string {
  const { family, first, size } = parseCidr(cidr);
  if (n < 0 || BigInt(n) >= size) throw exhausted(`${cidr} has no address number ${n}`);
  return addressFromNumber(first + BigInt(n), family);
}

/** Counts from 0. */
export function nthSubnet(cidr: string, prefix: number, n: number): string {
  if (n < 0 || n >= subnetCount(cidr, prefix)) throw exhausted(`${cidr} has no /${prefix} range number ${n}`);
  const { family, first } = parseCidr(cidr);
  return `${addressFromNumber(first + (BigInt(n) << BigInt(addressBits(family) - prefix)), family)}/${prefix}`;
}

export function subnetCount(cidr: string, prefix: number): number {
  const range = parseCidr(cidr);
  return prefix < range.prefix || prefix > addressBits(range.family) ? 0 : 2 ** (prefix - range.prefix);
}

function exhausted(message: string): BootkeelError {
  return new BootkeelError("net.range-exhausted", message, { fix: "Use a larger range." });
}
