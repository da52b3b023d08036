import { expect, test } from "vitest";
import { clusterOf, refusalsOf } from "../../../test/harness/cluster-file.ts";

const ONE = "machines: [{name: c1, role: control-plane}]";
const fileOf = (docker: string, rest = ONE): string => `platform: {type: docker, docker: {${docker}}}\n${rest}`;

test.each([
  ["host: 'tcp://a:2376', context: far", ONE, "clashes with platform.docker.host"],
  ["host: 'ssh://me:secret@a'", ONE, "with no password"],
  ["host: --help", ONE, "is not an engine's address"],
  ["host: 'ssh://a', tls: {ca: a, cert: b, key: c}", ONE, "needs a host that starts with tcp://"],
  ["hostNode: true", ONE, "give the address of the engine's host"],
  ["hostNode: true", `${ONE}\npools: [{name: w, role: worker, count: 1}]`, "a cluster of one machine"],
  ["hostNode: true, ports: [{machine: c1, port: 80}]", ONE, "have no effect with hostNode"],
  ["ports: [{machine: c2, port: 80}]", ONE, "c2 is not among the machines"],
  ["ports: [{machine: c1, port: 80}, {machine: c1, port: 81, hostPort: 80}]", ONE, "80/tcp a second time"],
  ["mounts: [{source: '/a,readonly=false', target: /srv}]", ONE, "leave out commas"],
  ["mounts: [{source: data, target: /var}]", ONE, "would hide the machine's own"],
  ["subnets: [10.244.1.0/24]", ONE, "overlaps network.podCIDR"],
  ["subnets: ['fd00:1::/64']", ONE, "must be one IPv4 range"],
  ["", "machines: [{name: c1, role: control-plane, address: 192.0.2.1}]", "outside the containers' network"],
])("{%s} is refused", async (docker, rest, reason) => {
  expect((await refusalsOf(fileOf(docker, rest))).join("\n")).toContain(reason);
});

test("clusters of different names get different networks, in each family that they need", () => {
  const platformOf = (rest: string): unknown => clusterOf(fileOf("", `${ONE}\n${rest}`)).platform;
  expect(platformOf("name: one")).not.toEqual(platformOf("name: two"));
  expect(platformOf("network: {podCIDR: [10.244.0.0/16, 'fd00:10:244::/56']}")).toMatchObject({
    docker: { subnets: [expect.stringMatching(/^10\.213\.\d+\.0\/24$/), expect.stringMatching(/^fd00:10:213:/)] },
  });
});
