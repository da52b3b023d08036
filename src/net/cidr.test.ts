import fc from "fast-check";
import { expect, test } from "vitest";
import { canonicalAddress, hostPort, splitHostPort } from "./address.ts";
import { cidrContains, cidrsOverlap, nthAddress, nthSubnet, parseCidr, subnetCount, tryParseCidr } from "./cidr.ts";

const seeded = { seed: 1, numRuns: 200 };
const hex = fc.integer({ min: 1, max: 0xfffe }).map((part) => part.toString(16));
const ipv6 = fc.array(hex, { minLength: 8, maxLength: 8 }).map((parts) => parts.join(":"));
const range = fc.oneof(
  fc.tuple(fc.ipV4(), fc.integer({ min: 0, max: 24 })),
  fc.tuple(ipv6, fc.integer({ min: 0, max: 120 })),
);

test("an address has one spelling, and ambiguous forms have none", () => {
  expect(canonicalAddress("2001:DB8:0:0::0001")).toBe("2001:db8::1");
  for (const text of ["010.0.0.1", "10.1", "0x0a.0.0.1", "fe80::1%eth0", "host", "10.0.0.1/8", ""]) {
    expect(canonicalAddress(text), text).toBeUndefined();
  }
});

test("an IPv6 address that ends in dotted form keeps its value", () => {
  expect(["::10.0.0.1", "::ffff:10.0.0.1", "64:ff9b::10.0.0.1"].map(canonicalAddress)).toEqual([
    "::a00:1",
    "::ffff:a00:1",
    "64:ff9b::a00:1",
  ]);
});

test("a host and port survive being joined and split", () => {
  const host = fc.oneof(fc.ipV4(), ipv6, fc.domain());
  fc.assert(
    fc.property(host, fc.integer({ min: 1, max: 65535 }), (name, port) => {
      expect(splitHostPort(hostPort(name, port))).toEqual({ host: name, port });
      expect(splitHostPort(name)).toEqual({ host: name });
    }),
    seeded,
  );
});

test("a range keeps its address and knows its network", () => {
  expect(parseCidr("10.1.2.3/16")).toMatchObject({ address: "10.1.2.3", text: "10.1.0.0/16", size: 65536n });
  for (const text of ["10.0.0.0", "10.0.0.0/33", "10.0.0.0/08", "::/129", "010.0.0.0/8"]) {
    expect(tryParseCidr(text), text).toBeUndefined();
  }
});

test("addresses and subnets are counted from the range's start, and end with it", () => {
  expect(nthAddress("10.96.0.0/12", 10)).toBe("10.96.0.10");
  expect(nthAddress("fd00:10:96::/112", 10)).toBe("fd00:10:96::a");
  expect(nthSubnet("fd00:10:244::/56", 64, 255)).toBe("fd00:10:244:ff::/64");
  expect(subnetCount("10.0.0.0/24", 16)).toBe(0);
  expect(() => nthSubnet("10.244.0.0/16", 24, 256)).toThrow("has no /24 range number 256");
  expect(() => nthAddress("10.0.0.0/30", 4)).toThrow("has no address number 4");
});

test("a range's subnets lie inside it and apart from each other", () => {
  fc.assert(
    fc.property(range, fc.nat(15), fc.nat(15), ([address, prefix], a, b) => {
      const parent = `${address}/${prefix}`;
      const [first, second] = [nthSubnet(parent, prefix + 4, a), nthSubnet(parent, prefix + 4, b)];
      expect(cidrContains(parent, nthAddress(first, 15))).toBe(true);
      expect([cidrsOverlap(parent, first), cidrsOverlap(first, parent)]).toEqual([true, true]);
      expect(cidrsOverlap(first, second)).toBe(a === b);
    }),
    seeded,
  );
});

test("the two families never overlap", () => {
  expect(cidrsOverlap("0.0.0.0/0", "::/0")).toBe(false);
});
