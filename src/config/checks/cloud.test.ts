import { expect, test } from "vitest";
import { clusterOf, completed, refusalsOf } from "../../../test/harness/cluster-file.ts";
import { joinPoolsOf } from "../boot.ts";
import { clusterFromText } from "../load.ts";

const BASE = {
  tofu: "module: ./infra",
  aws: "region: r, zones: [a]",
  azure: "region: r",
  gcp: "region: r, zones: [a], project: p",
  digitalocean: "region: r",
};

function file(type: keyof typeof BASE, settings = "", more = ""): string {
  const machines = more.includes("machines:") ? "" : "machines: [{name: c1, role: control-plane}]";
  const allow = settings.includes("allow:") ? "" : ", allow: {ssh: 192.0.2.0/24, api: 0.0.0.0/0}";
  return `platform: {type: ${type}, ${type}: {${BASE[type]}${allow}${settings && `, ${settings}`}}}\n${machines}\n${more}`;
}

const ISSUER = "security: {serviceAccountIssuer: 'https://issuer.example.test'}";
const POOL = "pools: [{name: general, role: worker, count: 1";

test.each([
  [file("aws", "allow: {api: []}"), "platform.aws.allow.ssh is missing"],
  [file("aws", "allow: {ssh: []}, private: true"), "platform.aws.allow.api is missing"],
  [file("aws", "network: {cidr: 10.0.0.0/24}"), "from /16 to /20"],
  [file("aws", "network: {cidr: 10.244.0.0/16}"), "overlaps the machines' network"],
  [file("aws", "network: {id: vpc-1}"), "names 0, and the cluster needs 1"],
  [file("aws", "network: {subnets: [subnet-1]}"), "for a network of your own"],
  [file("aws", "diskDriver: true"), "security.serviceAccountIssuer"],
  [file("aws", "tofu: {provider: {secret_key: x}}"), "would put a credential"],
  [file("aws", "tofu: {backend: {http: {password: x}}}"), "would put a credential"],
  [file("aws", "tofu: {backend: {s3: {}, gcs: {}}}"), "takes one back end"],
  [file("aws", "", "network: {encapsulation: none}"), "drops packets"],
  [file("aws", "", "network: {podCIDR: [10.244.0.0/16, 'fd00:1::/56']}"), "network.ipv6 is off"],
  [file("aws", "", "controlPlane: {vip: 10.0.0.5}"), "cannot move"],
  [file("aws", "", "machineDefaults: {instance: {spot: true}}"), "etcd's disks"],
  [file("aws", "", "machineDefaults: {instance: {zone: z}}"), "not among the platform's zones"],
  [file("aws", "", "machines: [{name: c1, role: control-plane, address: 10.0.0.5}]"), "only in a network of your own"],
  [file("aws", "", `${POOL}, os: {name: debian}, join: {addresses: 10.0.0.0/20}}]`), "debian is set up over SSH"],
  [file("aws", "", "machineDefaults: {os: {name: debian, kernelArguments: [quiet]}}"), "which debian lacks"],
  [file("aws", "", "machineDefaults: {os: {name: ubuntu, updates: rolling}}"), "cannot be rolling on ubuntu"],
  [file("aws", "", `${POOL}, min: 1}]`), "pools[0].max is missing"],
  [file("aws", "", `${POOL}, min: 3, max: 2}]`), "less than the pool's min"],
  [file("aws", "", `${POOL}, min: 2, max: 4}]`), "count is not from 2 to 4"],
  [file("aws", "", `${POOL}, min: 1, max: 4, os: {name: debian}}]`), "debian is set up over SSH"],
  [file("aws", "autoscaler: true", ISSUER), "has no pool to scale"],
  [file("aws", "pullFrom: ['*.dkr.ecr.*.amazonaws.com']"), "Write it like 123456789012.dkr.ecr"],
  [file("gcp", "pullFrom: [us-docker.pkg.dev/p]"), "Write it like us-docker.pkg.dev/my-project/images"],
  [file("aws", "", "backup: {s3: {bucket: b, accessKeyID: {env: A}}}"), "backup.s3.secretAccessKey is missing"],
  [file("tofu", "variables: {machines: 3}"), "is an argument that Bootkeel or OpenTofu sets"],
  [file("tofu", "variables: {api_token: a}"), "platform.tofu.variables.api_token would put a credential"],
  [file("tofu", "", `${POOL}, min: 1, max: 4}]`), "a module makes named machines"],
  [file("azure"), "has no fedora-coreos"],
  [file("gcp", "", "network: {provider: cilium, kubeProxyReplacement: true}\naddons: {ingress: true}"), "host ports"],
  [file("gcp", "tags: {Team: A}"), "is no tag on gcp"],
  [file("gcp", "controllerManager: true", ISSUER), "start it with prod-"],
  [file("digitalocean", "diskDriver: true", "machineDefaults: {os: {name: debian}}"), "needs a token"],
  [file("digitalocean", "", "machineDefaults: {os: {name: debian, architecture: arm64}}"), "droplets do not offer"],
  ["machineDefaults: {instance: {type: large}}", "has no effect on ssh"],
])("%s is refused: %s", async (text, words) => {
  expect(await refusalsOf(text)).toEqual([expect.stringContaining(words)]);
});

test("a worker pool joins by itself from the pools' subnets, unless it is set up over SSH", () => {
  const { pools, boot, network } = clusterOf(
    file("aws", "", `${POOL}}, {name: plain, role: worker, count: 1, os: {name: ubuntu}}]`),
  );
  expect(pools.map(({ join }) => join?.addresses)).toEqual([["10.0.64.0/18"], undefined]);
  expect([boot?.joinEndpoint, network.encapsulation]).toEqual(["boot.prod.bootkeel.internal", "vxlan"]);
});

test.each([
  ["", "true", true],
  ["diskDriver: true", "true", false],
  ["diskDriver: true", "{default: true}", true],
])("with '%s' and storage: %s, whether claims get local volumes by default is %s", (settings, storage, expected) => {
  const { addons } = clusterOf(file("aws", settings, `${ISSUER}\naddons: {storage: ${storage}}`));
  expect(addons.storage?.default).toBe(expected);
});

test("local volumes as the default class beside a group get a warning", () => {
  const warnings = (settings: string, pool: string): readonly string[] =>
    clusterFromText(completed(file("aws", settings, `${ISSUER}\naddons: {storage: true}\n${POOL}${pool}}]`)), "file")
      .warnings;
  expect(warnings("", "")).toEqual([expect.stringContaining("each upgrade replaces the instances of general")]);
  expect([warnings("diskDriver: true", ""), warnings("", ", os: {name: debian}")]).toEqual([[], []]);
});

test("a pool that scales starts with one instance or its min, and has room for two groups at its max", () => {
  const pools = "pools: [{name: a, role: worker, min: 0, max: 9}, {name: b, role: worker, min: 2, max: 3}]";
  const sizes = joinPoolsOf(clusterOf(file("aws", "", pools))).map(({ count, join }) => `${count} of ${join.max}`);
  expect(sizes).toEqual(["1 of 18", "2 of 8"]);
});

test.each([
  [file("aws", "", "backup: {s3: {bucket: b}}"), 0],
  [file("aws", "", "backup: {s3: {bucket: b, endpoint: 'https://s3.test'}}"), 2],
  [file("gcp", "", "backup: {s3: {bucket: b}}"), 2],
])("only Amazon's own S3, from aws, needs no key: %s", async (text, missing) => {
  expect(await refusalsOf(text)).toEqual(Array(missing).fill(expect.stringMatching(/backup\.s3\.\w+ is missing/)));
});
