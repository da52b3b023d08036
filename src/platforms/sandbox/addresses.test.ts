import fc from "fast-check";
import { expect, test } from "vitest";
import type { DeclaredMachine } from "../../config/machine.ts";
import { type AddressPlan, placeMachines } from "./addresses.ts";

const plan: AddressPlan = { subnets: ["10.1.0.0/24", "10.2.0.0/24", "fd01::/64"], families: [4], reserved: [] };
const machine = (name: string, ...addresses: string[]): DeclaredMachine => ({
  name,
  role: "worker",
  addresses,
  settings: {},
});

test("machines get the lowest free address of each family, primary first, around the file's own and the VIP", () => {
  const placed = placeMachines(
    { ...plan, families: [6, 4], reserved: ["10.1.0.12"] },
    [machine("a"), machine("b", "10.1.0.11")],
    [],
  );
  expect(placed).toMatchObject([
    { address: "fd01::b", addresses: ["fd01::b", "10.1.0.13"] },
    { address: "fd01::c", addresses: ["fd01::c", "10.1.0.11"] },
  ]);
});

test("machines keep their addresses as others come and go, and none takes that of one that is leaving", () => {
  const names = fc.shuffledSubarray([..."abcdefgh"]);
  const property = fc.property(names, names, (first, second) => {
    const before = placeMachines(
      plan,
      first.map((name) => machine(name)),
      [],
    );
    const after = placeMachines(
      plan,
      second.map((name) => machine(name)),
      before,
    );
    const pairs = new Set([...before, ...after].map(({ name, address }) => `${name} ${address}`));
    const everyone = new Set([...first, ...second]).size;
    expect([pairs.size, new Set([...before, ...after].map(({ address }) => address)).size]).toEqual([
      everyone,
      everyone,
    ]);
  });
  fc.assert(property, { seed: 1 });
});

test.each([
  [plan, [machine("a", "10.3.0.5")], "lies in none of"],
  [plan, [machine("a", "10.2.0.1")], "kept for the gateway"],
  [{ ...plan, subnets: ["10.1.0.0/30"] }, [machine("a"), machine("b")], "has no address left"],
  [{ ...plan, subnets: ["fd01::/64"] }, [machine("a")], "no IPv4 subnet"],
])("an address that cannot work is refused (%#)", (given, machines, message) => {
  expect(() => placeMachines(given, machines, [])).toThrow(message);
});
