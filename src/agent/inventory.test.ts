import { expect, test } from "vitest";
import { parseInventory } from "./inventory.ts";

const withMachine = (fields: object): string =>
  JSON.stringify({ version: 1, machines: [{ name: "w1", addresses: [], podRanges: [], ...fields }] });

test("addresses get the spelling that certificates and the kernel use", () => {
  expect(parseInventory(withMachine({ addresses: ["2001:DB8:0::1"] })).machines[0]?.addresses).toEqual(["2001:db8::1"]);
});

test("text in the place of an address or a range never reaches a command", () => {
  expect(() => parseInventory(withMachine({ addresses: ["10.0.0.1\nlink delete eth0"] }))).toThrow("not an address");
  expect(() => parseInventory(withMachine({ podRanges: ["default"] }))).toThrow("not an address range");
});

test("a newer format is refused", () => {
  expect(() => parseInventory('{"version": 2}')).toThrow("format 2");
});
