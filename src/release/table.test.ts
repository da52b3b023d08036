import { expect, test } from "vitest";
import { PACKAGED, SERIES } from "../config/versions.ts";
import { capabilitiesOf, compareVersions, endOfLifeWarning, seriesOf } from "./table.ts";
import { etcdUpgradeProblem } from "./upgrades.ts";

test("upstream's etcd can follow every upgrade from one minor version to the next", () => {
  const versions = Object.values(SERIES).map(({ upstream }) => upstream.etcd);
  const problems = versions.slice(1).map((next, index) => etcdUpgradeProblem(versions[index] ?? "", next));
  expect(problems).toEqual([undefined, undefined, undefined, undefined, undefined]);
});

test.each([
  ["3.5.16", "3.6.5", /must reach 3\.5\.32/],
  ["3.5.9", "3.6.5", /must reach 3\.5\.32/],
  ["3.6.8", "3.7.1", /must reach 3\.6\.11/],
  ["3.5.26", "3.7.1", /one minor version at a time/],
  ["3.6.5", "3.5.16", /a newer minor version/],
])("etcd cannot go from %s to %s", (from, to, problem) => {
  expect(etcdUpgradeProblem(from, to)).toMatch(problem);
});

test("etcd moves freely between patches", () => {
  expect(etcdUpgradeProblem("3.5.26", "3.5.16")).toBeUndefined();
});

test("versions are ordered by number", () => {
  const versions = ["1.34.10", "1.9.4", "1.34.3", "1.34", "1.11.3"];
  expect(versions.sort(compareVersions)).toEqual(["1.9.4", "1.11.3", "1.34", "1.34.3", "1.34.10"]);
});

test.each(["1.31", "1.38.0", "latest", "1.34.3/../x"])("%s is refused with the range that is supported", (version) => {
  expect(() => seriesOf(version)).toThrow(expect.objectContaining({ fix: "Choose a version from 1.32 to 1.37." }));
});

test("capabilities follow the components, not only the Kubernetes version", () => {
  expect(capabilitiesOf("1.34.3", PACKAGED)).toEqual({
    authenticationConfigVersion: "apiserver.config.k8s.io/v1",
    refusesCgroupV1: false,
    containerdConfigVersion: 2,
    corednsCacheDisable: false,
    etcdProbeEndpoints: true,
    etcdFeatureGates: false,
  });
  expect(capabilitiesOf("1.35.0", seriesOf("1.35").upstream)).toMatchObject({
    refusesCgroupV1: true,
    containerdConfigVersion: 3,
    corednsCacheDisable: true,
    etcdFeatureGates: true,
  });
  expect(capabilitiesOf("1.33.13", PACKAGED).authenticationConfigVersion).toMatch(/v1beta1$/);
});

test("a minor version is warned of from the day after its end of life, with the oldest that is supported", () => {
  const on = (day: string) => endOfLifeWarning("1.34.3", new Date(day));
  expect(on("2026-10-27")).toBeUndefined();
  expect(on("2026-10-28")).toMatch(
    /^Kubernetes 1.34 reached its end of life on 2026-10-27.*supports 1.35 and later\.$/,
  );
  expect(on("2027-03-01")).toContain("supports 1.36");
  expect(on("2040-01-01")).toContain("a newer Bootkeel");
});
