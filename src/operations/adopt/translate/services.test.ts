import fc from "fast-check";
import { expect, test } from "vitest";
import { type ClusterEdits, COREFILE, translated } from "../../../../test/harness/kubeadm-survey.ts";
import { corefileText, type Directive, parseCorefile } from "../kubeadm/corefile.ts";

test("a Corefile's forwarders, hosts, stub domains, plugins and other blocks each find their key", () => {
  const main = COREFILE.replace("/etc/resolv.conf", "10.0.0.2 10.0.0.3:5353").replace(
    "ready",
    "ready # {\n log\n hosts {\n 10.0.0.9 db.test\n fallthrough\n }",
  );
  const secure = "safe.test:53 {\n    forward . tls://10.0.0.5\n}\n";
  const { cluster, unresolved } = translated({
    corefile: `${main}corp.test:53 {\n cache 30\n forward . 10.0.0.4\n}\n${secure}`,
  });
  expect(unresolved).toEqual([]);
  expect(cluster.network.dns).toEqual({
    upstreams: ["10.0.0.2", "10.0.0.3:5353"],
    hosts: { "db.test": ["10.0.0.9"] },
    stubDomains: { "corp.test": ["10.0.0.4"] },
    directives: "log\n",
    corefile: secure,
  });
});

test.each([
  "route53 corp.test.:Z1 {\n aws_access_key AKIA swordfish\n }",
  "etcd corp.test {\n credentials dns swordfish\n }",
  "tsig {\n secret corp.test. swordfish\n }",
  "trace https://dns:swordfish@trace.test",
])("a plugin's password stays out of the file, and the plugin is listed: %j", (plugin) => {
  for (const corefile of [COREFILE.replace("ready", `ready\n ${plugin}`), `${COREFILE}corp.test {\n ${plugin}\n}\n`]) {
    const { cluster, unresolved } = translated({ corefile });
    expect(unresolved).toEqual([expect.stringContaining(`plugin ${plugin.split(" ")[0]}`)]);
    expect(JSON.stringify([cluster, unresolved])).not.toContain("swordfish");
  }
});

test("a password that the Corefile takes from the environment is no secret", () => {
  const corefile = COREFILE.replace("ready", "ready\n etcd {\n credentials dns {$PASSWORD}\n }");
  expect(translated({ corefile }).cluster.network.dns?.directives).toContain("credentials dns {$PASSWORD}");
});

test("a Corefile is read back as it was written", () => {
  const words = fc.array(fc.constantFrom("log", ".:53", '"a { # b"', "{$HOME}", "{remote}"), {
    minLength: 1,
    maxLength: 3,
  });
  const level = (body: fc.Arbitrary<Directive[]>) => fc.array(fc.record({ words, body }), { maxLength: 3 });
  const holds = fc.property(level(level(level(fc.constant([])))), (blocks) => {
    expect(parseCorefile(corefileText(blocks))).toEqual(blocks);
  });
  fc.assert(holds, { seed: 1 });
  expect(["a {", "}", "{ }", "a }\nb {"].map(parseCorefile)).toEqual([undefined, undefined, undefined, undefined]);
});

test("kube-proxy's settings move to nftables mode, zeros that are choices included", () => {
  const proxy = {
    mode: "ipvs",
    ipvs: { strictARP: true },
    iptables: { masqueradeAll: true },
    conntrack: { maxPerCore: 0 },
  };
  const { cluster, unresolved } = translated({ proxy });
  expect(unresolved).toEqual([]);
  expect(cluster.components.kubeProxy.config).toEqual({
    nftables: { masqueradeAll: true },
    conntrack: { maxPerCore: 0 },
    nodePortAddresses: ["0.0.0.0/0"],
  });
});

test("a cluster with no kube-proxy gets none", () => {
  expect(translated({ objects: { "DaemonSet/kube-proxy": null } }).cluster.network.kubeProxyReplacement).toBe(true);
});

test.each([
  [["192.168.7.2", "192.168.90.3"], "192.168.0.0/16"],
  [["10.32.0.2", "10.47.0.3"], "10.32.0.0/12"],
  [["10.9.0.200"], "10.244.0.0/16"],
  [[], "10.244.0.0/16"],
])("with no pod range and pods at %j, the file has %s, and masquerades nothing", (podAddresses, range) => {
  const all = { controllerManager: { flags: { "cluster-cidr": null } } };
  const { cluster } = translated({ all, proxy: { clusterCIDR: "" }, survey: { podAddresses } });
  expect(cluster.network.podCIDR).toBe(range);
  expect(cluster.components.kubeProxy.config?.clusterCIDR).toBeNull();
});

test.each<[string, ClusterEdits]>([
  ["`cache 300`", { corefile: COREFILE.replace("cache 30", "cache 300") }],
  ["does without loop", { corefile: COREFILE.replace("loop", "") }],
  ["pods verified", { corefile: COREFILE.replace("insecure", "verified") }],
  ["no block for .:53", { corefile: "}" }],
  ["PodDisruptionBudget dns", { survey: { budgets: [{ metadata: { name: "dns" }, spec: { selector: {} } }] } }],
  ["also holds zone.db", { objects: { "ConfigMap/coredns": { data: { "zone.db": "" } } } }],
  ["ipvs.scheduler is lc", { proxy: { mode: "ipvs", ipvs: { scheduler: "lc" } } }],
  ["iptables.localhostNodePorts is true", { proxy: { iptables: { localhostNodePorts: true } } }],
  ["Service kube-dns has another type", { objects: { "Service/kube-dns": { spec: { type: "NodePort" } } } }],
])("listed: %s", (words, edits) => {
  expect(translated(edits).unresolved).toEqual([expect.stringContaining(words)]);
});
