import { expect, test } from "vitest";
import { clusterOf, refusalsOf } from "../../../test/harness/cluster-file.ts";

test.each([
  ["registries: {docker.io: {mirrors: 'https://me:hunter2@a.test'}}", "pullSecret"],
  ["registries: {docker.io: {mirrors: ['https://a.test', 'http://hunter2@a.test']}}", "pullSecret"],
  ["security: {oidc: {issuerURL: 'https://me:hunter2@a.test', clientID: a}}", "URL alone"],
  [
    "etcd: {external: {endpoints: 'https://me:hunter2@a.test', ca: {env: A}, cert: {env: A}, key: {env: A}}}",
    "URL alone",
  ],
  [
    "backup: {s3: {bucket: a, endpoint: 'https://me:hunter2@a.test', accessKeyID: {env: A}, secretAccessKey: {env: A}}}",
    "URL alone",
  ],
  ["addons: {custom: {a: {chart: {repo: 'oci://me:hunter2@a.test', name: a, version: 1.0.0}}}}", "helm registry login"],
])("a login that would be published is refused, and not repeated: %s", async (text, fix) => {
  const refusals = await refusalsOf(text);
  expect(refusals).toEqual([expect.stringMatching(`holds a login \\| .*${fix}`)]);
  expect(refusals[0]).not.toContain("hunter2");
});

test("a kernel setting's name is read as sysctl reads it", async () => {
  const written = "{net/core/somaxconn: 1, net/ipv4/conf/eth0.5/rp_filter: 2, net.ipv4.conf.eth0/6.rp_filter: 0}";
  expect(clusterOf(`machineDefaults: {sysctls: ${written}}`).machineDefaults.sysctls).toEqual({
    "net.core.somaxconn": "1",
    "net.ipv4.conf.eth0/5.rp_filter": "2",
    "net.ipv4.conf.eth0/6.rp_filter": "0",
  });
  expect(await refusalsOf("machineDefaults: {sysctls: {vm/swappiness: 1, vm.swappiness: 2}}")).toEqual([
    expect.stringContaining("is the same key as"),
  ]);
});
