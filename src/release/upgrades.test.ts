import fc from "fast-check";
import { expect, test } from "vitest";
import { hopsBetween, minorsBetween, newest, refuseDowngrade, removedApisIn } from "./upgrades.ts";

test("the hops between two versions skip no minor version", () => {
  const holds = fc.property(fc.integer({ min: 5, max: 40 }), fc.integer({ min: 1, max: 8 }), (minor, gap) => {
    const [from, to] = [`1.${minor}.13`, `1.${minor + gap}.2`];
    const path = [...hopsBetween(from, to), to];
    expect(path.map((version) => minorsBetween(from, version))).toEqual(
      Array.from({ length: gap }, (_, index) => index + 1),
    );
  });
  fc.assert(holds, { seed: 1 });
  expect(hopsBetween("1.34.0", "1.34.3")).toEqual([]);
});

test("versions are ordered by number, and only a patch may go back", () => {
  expect(newest(["1.9.20", "", "1.34.10", "1.34.9"])).toBe("1.34.10");
  expect(() => refuseDowngrade("1.34.3", "1.34.0", "here")).not.toThrow();
  expect(() => refuseDowngrade("1.34.0", "1.33.13", "here")).toThrow("cannot go back to 1.33.13");
});

test("an API in use is reported only if the target removes it", () => {
  const line = (resource: string, removed: string): string =>
    `apiserver_requested_deprecated_apis{group="storage.k8s.io",removed_release="${removed}",resource="${resource}",subresource="",version="v1beta1"} 1`;
  const metrics = [line("soon", "1.34"), line("later", "1.37"), line("never", "")].join("\n");
  expect(removedApisIn(metrics, "1.34.3")).toEqual([expect.stringContaining("soon of storage.k8s.io/v1beta1")]);
});
