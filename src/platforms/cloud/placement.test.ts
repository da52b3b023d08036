import fc from "fast-check";
import { expect, test } from "vitest";
import { cloudFile, settingOf } from "../../../test/harness/cloud.ts";
import { zoneRange } from "../../config/cloud-subnets.ts";
import type { DeclaredMachine } from "../../config/machine.ts";
import { cidrContains } from "../../net/cidr.ts";
import { placeMachines } from "./placement.ts";

const { settings } = settingOf(cloudFile("azure"));
const declared = (name: string): DeclaredMachine => ({
  name,
  role: name < "m" ? "control-plane" : "worker",
  addresses: [],
  settings: {},
});
const names = fc.uniqueArray(fc.stringMatching(/^[a-z]$/), { maxLength: 12 });

test("three controllers get three zones, and a replacement gets the one that is free", () => {
  const first = placeMachines(settings, false, ["x", "a", "b", "c"].map(declared), { previous: [], instances: [] });
  expect(first.map(({ zone, machine }) => `${zone} ${machine.address}`)).toEqual([
    "1 10.0.0.11",
    "1 10.0.0.12",
    "2 10.0.16.11",
    "3 10.0.32.11",
  ]);
  const previous = first.map(({ machine }) => machine);
  expect(placeMachines(settings, false, ["d", "a", "c"].map(declared), { previous, instances: [] })[0]?.zone).toBe("2");
});

test("whatever comes and goes, machines keep their places, and none takes another's address", () => {
  fc.assert(
    fc.property(names, names, (before, after) => {
      const previous = placeMachines(settings, false, before.map(declared), { previous: [], instances: [] }).map(
        ({ machine }) => machine,
      );
      const placed = placeMachines(settings, false, after.map(declared), { previous, instances: [] });
      const all = [...previous, ...placed.map(({ machine }) => machine)];
      expect(new Set(all.map(({ address }) => address)).size).toBe(new Set([...before, ...after]).size);
      for (const { zone, machine } of placed) {
        expect(cidrContains(zoneRange("10.0.0.0/16", "machines", settings.zones.indexOf(zone)), machine.address)).toBe(
          true,
        );
      }
    }),
    { seed: 7 },
  );
});
