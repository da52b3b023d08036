import { isIP } from "node:net";
import ipaddr from "ipaddr.js";

export type Family = 4 | 6;

export function familyOf(addressOrCidr: string): Family {
  return addressOrCidr.includes(":") ? 6 : 4;
}

/** The one spelling of an IP address, or undefined for anything else: a name, a zone, `010.0.0.1`. */
export function canonicalAddress(text: string): string | undefined {
  // ipaddr.js alone would read octal and short IPv4 forms.
  if (isIP(text) === 0 || text.includes("%")) return undefined;
  return ipaddr.fromByteArray(addressBytes(text)).toString();
}

export function addressBytes(address: string): number[] {
  // ipaddr.js misreads `::10.0.0.1` as `::ffff:10.0.0.1`. A URL spells it in hexadecimal.
  const isMixed = address.includes(".") && isIP(address) === 6;
  return ipaddr.parse(isMixed ? new URL(`https://[${address}]`).hostname.slice(1, -1) : address).toByteArray();
}

export function hostPort(host: string, port: number): string {
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

/** Reads `host`, `host:port`, `[v6]`, `[v6]:port` or a bare IPv6 address. The host is not checked. */
export function splitHostPort(text: string): { readonly host: string; readonly port?: number } {
  const match = /^\[([^\]]+)\](?::(\d+))?$/.exec(text) ?? /^([^:]+):(\d+)$/.exec(text);
  const host = match?.[1] ?? text;
  return match?.[2] === undefined ? { host } : { host, port: Number(match[2]) };
}

export function addressToNumber(address: string): bigint {
  return addressBytes(address).reduce((sum, byte) => (sum << 8n) | BigInt(byte), 0n);
}

export function addressFromNumber(value: bigint, family: Family): string {
  const length = family === 4 ? 4 : 16;
  const bytes = Array.from({ length }, (_, index) => Number((value >> BigInt(8 * (length - 1 - index))) & 0xffn));
  return ipaddr.fromByteArray(bytes).toString();
}
