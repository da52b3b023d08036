import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { completed } from "../../test/harness/cluster-file.ts";
import { scratchFolder } from "../../test/harness/trust.ts";
import { BootkeelError } from "../base/errors.ts";
import { clusterFromText } from "../config/load.ts";
import type { LoadedCluster } from "../config/loaded.ts";
import { readLock } from "./lock.ts";
import { formatLock, noPins, parseLock } from "./lock-format.ts";

const [ONE, OTHER] = [`sha256:${"1".repeat(64)}`, `sha256:${"2".repeat(64)}`];

function project(): LoadedCluster {
  return clusterFromText(completed(""), join(scratchFolder(), "cluster.yaml"));
}

test("any pins come back as they were written, in whatever order they were made", () => {
  const version = fc.array(fc.nat(40), { minLength: 2, maxLength: 3 }).map((parts) => parts.join("."));
  const entries = fc.uniqueArray(fc.tuple(fc.string({ minLength: 1 }), version), { selector: ([key]) => key });
  const property = fc.property(entries, (pairs) => {
    const pins = { ...noPins(), components: new Map(pairs) };
    expect(parseLock(formatLock(pins), "")).toEqual(pins);
    expect(formatLock({ ...pins, components: new Map(pairs.toReversed()) })).toBe(formatLock(pins));
  });
  fc.assert(property, { seed: 1 });
});

test("any text is read or refused with a reason", () => {
  const text = fc.oneof(
    fc.string(),
    fc.json().map((json) => `lockVersion: 1\nfiles: ${json}`),
  );
  const property = fc.property(text, (content) => {
    try {
      parseLock(content, "prod.lock");
    } catch (error) {
      expect(error).toBeInstanceOf(BootkeelError);
    }
  });
  fc.assert(property, { seed: 1 });
});

test.each([
  ["lockVersion: 2\nfuture: true", "release.lock-too-new"],
  ["<<<<<<< HEAD\nlockVersion: 1\n=======", "release.lock-damaged"],
  ["lockVersion: 1\ncomponents: {1.34.3/etcd: ../../x}", "release.lock-damaged"],
  [`lockVersion: 1\ndebian: {runc: "pool/../../x.deb ${ONE}"}`, "release.lock-damaged"],
  [`lockVersion: 1\nconda: {icu: "--file=x=y ${ONE}"}`, "release.lock-damaged"],
])("%j is refused", (text, code) => {
  expect(() => parseLock(text, "prod.lock")).toThrow(expect.objectContaining({ code, where: "prod.lock" }));
});

test("the file is written only when a pin is new", async () => {
  const loaded = project();
  const first = await readLock(loaded, false);
  await first.save();
  expect(readdirSync(loaded.directory)).toEqual([]);
  first.pin("files", "a", ONE);
  await first.save();
  const { ino } = statSync(first.path);

  const second = await readLock(loaded, false);
  second.pin("files", "a", ONE);
  await second.save();
  expect(statSync(first.path).ino).toBe(ino);
  expect(readdirSync(loaded.directory)).toEqual(["prod.lock"]);
  expect(readFileSync(first.path, "utf8")).toBe(second.text());
});

test("a pin never changes, and under --locked none is added", async () => {
  const loaded = project();
  writeFileSync(join(loaded.directory, "prod.lock"), `lockVersion: 1\nfiles: {a: "${ONE}"}`);
  const [open, frozen] = [await readLock(loaded, false), await readLock(loaded, true)];
  expect(() => open.pin("files", "a", OTHER)).toThrow(expect.objectContaining({ code: "release.pin-mismatch" }));
  frozen.pin("files", "a", ONE);
  expect(() => frozen.pin("files", "b", ONE)).toThrow(expect.objectContaining({ code: "release.lock-outdated" }));
});
