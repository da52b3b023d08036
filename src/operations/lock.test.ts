import { expect, test } from "vitest";
import { SERIES } from "../config/versions.ts";
import { Lock } from "../release/lock.ts";
import { noPins } from "../release/lock-format.ts";
import { versionsOf } from "../release/upstream/describe.ts";
import { lastingPins } from "./lock.ts";

const tableOf = (minor: string) => SERIES[minor]?.upstream;

function lockWith(components: Record<string, string>): Lock {
  return new Lock("prod.lock", { ...noPins(), components: new Map(Object.entries(components)) }, false);
}

test.each([
  ["3.5.99", "1.33.4", "3.5.99"],
  ["3.5.99", "1.33.9", "3.5.99"],
  ["3.5.99", "1.34", tableOf("1.34")?.etcd],
  ["3.5.99", "1.32", tableOf("1.32")?.etcd],
  ["3.6.99", "1.33.2", "3.6.99"],
  ["3.6.99", "1.35", "3.6.99"],
  ["3.5.21", "1.33.9", tableOf("1.33")?.etcd],
])("with etcd %s pinned for 1.33.4, %s gets %s, before an update and after", (pinned, kubernetes, etcd) => {
  const lock = lockWith({ "1.33.4/etcd": pinned });
  expect(versionsOf(lock, kubernetes).etcd).toBe(etcd);
  expect(versionsOf(lastingPins(lock, false), kubernetes).etcd).toBe(etcd);
});

test("an update forgets an older etcd, other components, and versions that have left the table", () => {
  const lock = lockWith({ "1.33.4/etcd": "3.5.21", "1.33.4/containerd": "9.0.0", "1.20.0/etcd": "3.9.0" });
  expect([...lastingPins(lock, false).entries("components")]).toEqual([]);
});
