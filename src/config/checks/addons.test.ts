import { expect, test } from "vitest";
import { clusterOf, refusalsOf } from "../../../test/harness/cluster-file.ts";

test("one of Bootkeel's addons is turned on by true or by its settings, and off by false", () => {
  expect(clusterOf("addons: {ingress: yes}").addons).toEqual(clusterOf("addons: {ingress: {}}").addons);
  expect(clusterOf("addons: {ingress: true}").addons.ingress).toMatchObject({ expose: "auto", gatewayAPI: "auto" });
  expect(clusterOf("addons: {ingress: false}").addons.ingress).toBeUndefined();
});

test.each([
  ["{ingres: true}", "Did you mean ingress"],
  ["{ingress: {expos: nodePort}}", "Did you mean expose"],
  ["{roles: {admins: system:authenticated}}", "machines and pods can be in"],
  ["{custom: {a: {manifests: m, after: ingress}}}", "no addon of this file"],
  ["{custom: {a: {manifests: m, after: b}, b: {manifests: m, after: a}}}", "leads back to a"],
  ["{custom: {a: {manifests: m, values: {a: 1}}}}", "no effect without a chart"],
  ["{custom: {a: {chart: {repo: 'https://example.test', name: a}}}}", "needs a version"],
  ["{custom: {a: {chart: {name: 'oci://example.test/a'}}}}", "is not a chart's name"],
  ["{custom: {a: {manifests: 'ftp://example.test/a'}}}", "is not an http"],
])("addons: %s is refused", async (addons, cause) => {
  expect((await refusalsOf(`addons: ${addons}`))[0]).toContain(cause);
});
