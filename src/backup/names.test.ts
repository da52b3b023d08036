import fc from "fast-check";
import { expect, test } from "vitest";
import { backupName, backupsAmong } from "./names.ts";

const series = { cluster: "prod", clusterId: "0123456789abcdef", machine: "c1" };
const now = new Date("2030-01-01T00:00:00Z");

test("a name gives back its time", () => {
  fc.assert(
    fc.property(fc.nat(now.getTime() / 1000), (seconds) => {
      const takenAt = new Date(seconds * 1000);
      const name = backupName(series, takenAt);
      expect(backupsAmong([name], series, now)).toEqual([{ name, takenAt }]);
    }),
    { seed: 1 },
  );
});

test("retention never sees a file that is not this controller's own backup", () => {
  const then = new Date("2029-01-01T00:00:00Z");
  const others = [
    backupName({ ...series, machine: "c1-2" }, then),
    backupName({ ...series, machine: undefined }, then),
    backupName({ ...series, clusterId: "fedcba9876543210" }, then),
    backupName(series, new Date("2031-01-01T00:00:00Z")),
    `${backupName(series, then)}.keep`,
    "notes.txt",
  ];
  expect(backupsAmong(others, series, now)).toEqual([]);
});
