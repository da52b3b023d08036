import type { Attachment } from "../../src/agent/network/policy/attachments.ts";
import { loader } from "../../src/agent/network/policy/loader.ts";
import { transaction } from "../../src/agent/network/policy/nftables.ts";
import type { PodFacts, Policy, World } from "../../src/agent/network/policy/objects.ts";
import { policyTables } from "../../src/agent/network/policy/ruleset.ts";
import { nthAddress, nthSubnet } from "../../src/net/cidr.ts";
import { Namespace } from "../../test/harness/namespace.ts";
import { now, ratioOf, repeat, type Summary, secondsOf, shown, summarize } from "../measure.ts";
import type { Part } from "../part.ts";

const [PODS_A_NODE, PODS_A_NAMESPACE, APPS] = [100, 50, 5];

function rangesOf(node: number): string[] {
  return [nthSubnet("10.244.0.0/16", 24, node), nthSubnet("fd44::/56", 64, node)];
}

/** Each namespace denies all by default, and each app may be called by its neighbour and by a fifth of the cluster. */
function policiesOf(namespace: string): Policy[] {
  const app = (n: number) => ({ matchLabels: { app: `app${n % APPS}` } });
  const policyTypes = ["Ingress", "Egress"];
  const ports = [{ port: "http" }];
  const allowed = Array.from({ length: APPS }, (_, n) => ({
    podSelector: app(n),
    policyTypes,
    ingress: [{ from: [{ podSelector: app(n + 1) }, { namespaceSelector: {}, podSelector: app(0) }], ports }],
    egress: [
      { to: [{ podSelector: {} }], ports },
      { to: [{ ipBlock: { cidr: "0.0.0.0/0", except: ["10.0.0.0/8"] } }] },
    ],
  }));
  return [{ podSelector: {}, policyTypes }, ...allowed].map((spec, n) => ({ namespace, name: `p${n}`, spec }));
}

/** Every node holds pods of as many namespaces as it can, which makes the most rules. */
function worldOf(count: number): World {
  const namespaces = Array.from({ length: count / PODS_A_NAMESPACE }, (_, n) => ({ name: `ns${n}`, labels: {} }));
  const pods = Array.from({ length: count }, (_, n): PodFacts => {
    const node = Math.floor(n / PODS_A_NODE);
    return {
      uid: `uid${n}`,
      namespace: `ns${n % namespaces.length}`,
      node: `n${node}`,
      labels: { app: `app${(n + Math.floor(n / namespaces.length)) % APPS}` },
      addresses: rangesOf(node).map((range) => nthAddress(range, 2 + (n % PODS_A_NODE))),
      ports: [{ name: "http", protocol: "TCP", port: 8080 }],
    };
  });
  return { namespaces, pods, policies: namespaces.flatMap(({ name }) => policiesOf(name)) };
}

interface Figures {
  readonly policies: number;
  readonly buildMs: Summary;
  readonly loadMs: Summary;
}

/** Each run is a change to rules that are in place: one more pod has gone. */
async function measure(count: number, runs: number): Promise<Figures> {
  const world = worldOf(count);
  const settings = { machine: "n0", podRanges: rangesOf(0) };
  const attachments = world.pods
    .slice(0, PODS_A_NODE)
    .map((pod, n): Attachment => ({ ...pod, name: pod.uid, port: `veth${n}` }));
  const node = await Namespace.create();
  try {
    const kernel = loader(node.exec);
    await kernel.load(policyTables(settings, world, attachments));
    const samples = await repeat(runs, async (run) => {
      const start = now();
      const tables = policyTables(settings, { ...world, pods: world.pods.slice(0, -run) }, attachments);
      transaction(tables);
      return { build: now() - start, load: await secondsOf(() => kernel.load(tables)) };
    });
    return {
      policies: world.policies.length,
      buildMs: summarize(samples.map(({ build }) => build * 1000)),
      loadMs: summarize(samples.map(({ load }) => load * 1000)),
    };
  } finally {
    await node.destroy();
  }
}

function lineOf(pods: string, { policies, buildMs, loadMs }: Figures): string {
  return `${pods} pods, ${policies} policies: built in ${shown(buildMs, "ms")}, loaded in ${shown(loadMs, "ms")}`;
}

export const policy: Part = {
  summary: "building and loading one node's NetworkPolicy rules at 5,000 pods, against 500",
  needsHosts: true,
  async run({ runs }) {
    const [small, large] = [await measure(500, runs), await measure(5000, runs)];
    const ratio = ratioOf(large.buildMs, small.buildMs);
    return {
      json: { ratio, small, large },
      lines: [lineOf("500", small), lineOf("5,000", large), `ratio of building: ${ratio}`],
    };
  },
};
