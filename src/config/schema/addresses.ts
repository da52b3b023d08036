import * as z from "zod";
import { canonicalAddress, familyOf, hostPort, splitHostPort } from "../../net/address.ts";
import { tryParseCidr } from "../../net/cidr.ts";
import { shown } from "../problem.ts";
import type { OneOrTwo } from "../scalars.ts";
import { words } from "./collections.ts";
import { form, refuse, text } from "./scalars.ts";

const DNS_LABEL = /^[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?$/;

/** In lower case with no final dot. Digits and dots alone are a mistyped address, not a name. */
export function readDnsName(written: string): string | undefined {
  const name = written.toLowerCase().replace(/\.$/, "");
  const isName = name.length <= 253 && name.split(".").every((label) => DNS_LABEL.test(label));
  return isName && !/^\d+\.[\d.]*$/.test(name) ? name : undefined;
}

export function readDnsLabel(written: string): string | undefined {
  return DNS_LABEL.test(written.toLowerCase()) ? written.toLowerCase() : undefined;
}

export function readHost(written: string): string | undefined {
  return canonicalAddress(written.replace(/^\[(.*)\]$/, "$1")) ?? readDnsName(written);
}

export function readHostAndPort(written: string, readName = readHost): string | undefined {
  const { host, port } = splitHostPort(written);
  const name = readName(host);
  if (name === undefined || port === undefined) return name;
  return port >= 1 && port <= 65535 ? hostPort(name, port) : undefined;
}

export const dnsName = form("a DNS name", "Use letters, digits, hyphens and dots.", readDnsName);

export const certificateName = form(
  "a DNS name or an IP address",
  "Write one name or address to an item, with no scheme or port.",
  (written) => {
    const parent = written.startsWith("*.") ? readDnsName(written.slice(2)) : undefined;
    return parent === undefined ? readHost(written) : `*.${parent}`;
  },
);

export const address = text.transform((value, context) => {
  const written = value.trim();
  const canonical = canonicalAddress(written);
  if (canonical === undefined) return refuse(context, `${shown(value)} is not an IP address`, addressFix(written));
  if (!/^(?:(?:0|127|22[4-9]|2[3-5]\d)\.|::1?$|::ffff:|fe[89ab]\w:|ff\w\w:)/.test(canonical)) return canonical;
  const fix = "Use an address at which other machines reach it. The address for SSH alone goes in ssh.host.";
  return refuse(context, `${canonical} is a loopback, link-local, multicast or reserved address`, fix);
});

function addressFix(written: string): string {
  if (tryParseCidr(written)) return "Leave out the prefix length.";
  if (/(^|\.)0\d/.test(written)) return "Leave out the leading zeros, which some programs read as octal.";
  if (splitHostPort(written).port !== undefined) return "Leave out the port. The port for SSH goes in ssh.port.";
  return "Write one such as 192.0.2.11 or 2001:db8::11. A machine's name for SSH goes in ssh.host.";
}

export const addressRange = text.transform((value, context) => {
  const range = tryParseCidr(value.trim());
  if (!range) {
    const fix = "Write an address with no leading zeros and a prefix length, such as 10.244.0.0/16.";
    return refuse(context, `${shown(value)} is not an address range`, fix);
  }
  if (range.address === range.network) return range.text;
  return refuse(context, `${value.trim()} does not start at its range's first address`, `Did you mean ${range.text}?`);
});

/** One value, or one of each family: as a list, or with a comma between as Kubernetes' flags take them. */
export function oneOrTwo(item: z.ZodType<string>): z.ZodType<OneOrTwo> {
  return z
    .preprocess((input) => (typeof input === "string" ? input.split(",") : input), words(item))
    .transform(([first, second, ...more], context): OneOrTwo => {
      if (first !== undefined && second === undefined) return first;
      if (first && second && more.length === 0 && familyOf(first) !== familyOf(second)) return [first, second];
      return refuse(context, "takes one value, or one IPv4 and one IPv6 value", "List the primary family first.");
    })
    .meta({ title: "text, or a list of two" });
}

export const macAddress = form("a MAC address", "Write six pairs of hex digits: 52:54:00:a1:9c:ae.", (written) => {
  const isMac = /^(?:(?:[\da-f]{2}[:-]){5}[\da-f]{2}|(?:[\da-f]{4}\.){2}[\da-f]{4}|[\da-f]{12})$/i.test(written);
  return isMac
    ? written
        .toLowerCase()
        .replace(/\W/g, "")
        .replace(/..(?!$)/g, "$&:")
    : undefined;
});

/** The message leaves the value out, since a URL may hold a password. */
export function url(...schemes: readonly string[]): z.ZodType<string> {
  return text.transform((value, context) => {
    const written = value.trim();
    const fits = schemes.some((scheme) => written.toLowerCase().startsWith(`${scheme}://`));
    if (fits && /^[!#-&(-;=?-[\]_a-z~]+$/i.test(written) && URL.canParse(written)) {
      return written.replace(/^\w+/, (scheme) => scheme.toLowerCase());
    }
    const fix = `Write it like ${schemes[0]}://host.example.test:8443, with spaces and quotes percent-encoded.`;
    return refuse(context, `is not a URL that starts with ${schemes.map((s) => `${s}://`).join(" or ")}`, fix);
  });
}
