import fc from "fast-check";
import { expect } from "vitest";
import { parse } from "yaml";
import { ErrorList } from "../../src/base/errors.ts";
import type { Cluster } from "../../src/config/cluster.ts";
import { declaredMachines } from "../../src/config/expand.ts";
import { clusterFromObject, clusterFromText } from "../../src/config/load.ts";

const SAMPLE = `apiVersion: bootkeel/v1
kind: Cluster
name: prod
kubernetes: {version: "1.34", source: ./bundle.tar, mirrors: {"https://a.example.test/": "https://b.example.test/"}}
platform:
  type: ssh
  ssh: {user: admin, port: 22, identityFile: id, jump: "me@bastion:22", sudoPassword: {env: SUDO}}
controlPlane: {endpoint: "api.example.test:443", vip: 192.0.2.10, vipInterface: eth0, sans: [k8s.example.test]}
etcd: {dataDir: /mnt/etcd, mount: /mnt}
network:
  podCIDR: [10.2.0.0/16, "fd01::/56"]
  clusterDomain: cluster.local
proxy: {http: "http://proxy.example.test:3128", noProxy: [.corp.example.test]}
registries: {registry.example.test: {mirrors: ["https://mirror.example.test"]}}
security:
  podSecurity: {exemptNamespaces: [infra]}
  oidc: {issuerURL: "https://id.example.test", clientID: k8s}
components:
  apiServer: {flags: {v: 2}, volumes: [{hostPath: /srv}], patches: [{spec: {priority: 1}}]}
backup: {every: 8h, s3: {bucket: b, prefix: a/, accessKeyID: {env: A}, secretAccessKey: {file: s}}}
groups:
  gpu: &gpu
    labels: {gpu: true}
    taints: ["gpu=a:NoSchedule"]
    sysctls: {vm.swappiness: 1}
    kubelet: {flags: {v: [1, 2]}}
    files: [{path: /etc/motd, content: hello, mode: "0644"}]
machines:
  - name: c1
    role: control-plane
    address: [192.0.2.11, "2001:db8::11"]
    mac: "52:54:00:ab:cd:ef"
    group: gpu
    ssh: {host: c1.example.test}
  - {<<: *gpu, name: w1, role: worker, address: [192.0.2.21, "2001:db8::21"]}
`;

const awkward = fc.constantFrom(
  ...["\n", "\r", "\t", " ", "  ", ": ", "- ", "? ", "#", ",", "[", "]", "{", "}", '"', "'", "|", ">", "\\", "\0"],
  ...[
    "&a ",
    "*a",
    "*gpu",
    "<<: ",
    "!!binary ",
    "!!set ",
    "!!omap ",
    "!!int ",
    "---\n",
    "%YAML 1.1\n---\n",
    "~",
    "null",
  ],
  ...["$(x)", "`x`", ";x", "\nExecStart=x", "%i", "../", "-o", "\u00a0", "\u2028", "😀", "1e999", "0x10", "-1"],
  ...["__proto__", "constructor", "toString", "env", "file"],
);

/** These take any one-line text, which is quoted wherever it is used. A file's content takes any text at all. */
const FREE_TEXT = /^\.(kubernetes\.source|.*\.(identityFile|file|clientID|flags\.[^.]*(\.\d+)?))$/;
const ANY_TEXT = /\.(content$|patches\.)/;
const URL_TEXT = /^https?:\/\/[^\s"'`<>\\]*$/;

/** The cluster, or undefined if it was refused as a user should see it. Anything else that is thrown is a crash. */
function outcomeOf(load: () => { cluster: Cluster }): Cluster | undefined {
  try {
    return load().cluster;
  } catch (error) {
    if (!(error instanceof ErrorList)) throw error;
    expect(error.errors).not.toEqual([]);
    for (const { where, fix, badInput } of error.errors) expect(Boolean(where && fix) && badInput).toBe(true);
    return undefined;
  }
}

function expectSound(cluster: Cluster | undefined): void {
  if (!cluster) return;
  expect(clusterFromObject(cluster, ".").cluster).toEqual(cluster);
  expect(declaredMachines(cluster)).not.toEqual([]);
  expectInert(cluster, "");
}

function expectInert(value: unknown, path: string): void {
  if (ANY_TEXT.test(path)) return;
  if (typeof value === "object" && value !== null) {
    for (const [key, child] of Object.entries(value)) {
      expectInert(key, "key");
      expectInert(child, `${path}.${key}`);
    }
  } else if (typeof value === "string" && !URL_TEXT.test(value)) {
    const plain = path.includes(".sysctls.") ? /^[\w .,:/%|-]*$/ : /^(?!-)[\w.:/@=+*[\]-]*$/;
    expect(value, path).toMatch(FREE_TEXT.test(path) ? /^\P{Cc}*$/u : path.endsWith(".prefix") ? /^[\w./-]*$/ : plain);
  }
}

/** Typing slips anywhere in the text. */
export function fuzzText(parameters: { seed: number; numRuns: number }): void {
  expect(clusterFromText(SAMPLE, "cluster.yaml").cluster.name).toBe("prod");
  const edit = fc.tuple(fc.noBias(fc.nat(SAMPLE.length)), fc.nat(12), fc.oneof(awkward, fc.string({ maxLength: 3 })));
  fc.assert(
    fc.property(fc.array(edit, { minLength: 1, maxLength: 3 }), (edits) => {
      const text = edits.reduce((so, [at, cut, put]) => so.slice(0, at) + put + so.slice(at + cut), SAMPLE);
      expectSound(outcomeOf(() => clusterFromText(text, "cluster.yaml")));
    }),
    parameters,
  );
}

/** Well-formed files with one wrong value, or awkward text joined to one right value or key. */
export function fuzzValues(parameters: { seed: number; numRuns: number }): void {
  const sample: unknown = parse(SAMPLE, { merge: true });
  const change = fc.oneof(
    fc.record({ value: fc.jsonValue({ maxDepth: 2 }) }),
    fc.record({ before: awkward }),
    fc.record({ after: awkward }),
    fc.record({ key: awkward }),
  );
  fc.assert(
    fc.property(fc.noBias(fc.constantFrom(...pathsOf(sample, []))), change, (path, how) => {
      const file = JSON.parse(JSON.stringify(sample));
      const parent = path.slice(0, -1).reduce((at, step) => at[step], file);
      const key = path.at(-1) ?? "";
      if ("value" in how) parent[key] = how.value;
      else if ("key" in how) parent[key + how.key] = parent[key];
      else parent[key] = "before" in how ? how.before + parent[key] : parent[key] + how.after;
      expectSound(outcomeOf(() => clusterFromText(JSON.stringify(file), "cluster.json")));
      expectSound(outcomeOf(() => clusterFromObject(file, ".")));
    }),
    parameters,
  );
}

function pathsOf(value: unknown, path: readonly string[]): string[][] {
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([key, child]) => [[...path, key], ...pathsOf(child, [...path, key])]);
}
