import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import type { PolicySpec } from "../../src/agent/network/policy/objects.ts";
import { messageOf } from "../../src/base/errors.ts";
import { readIfPresent } from "../../src/base/files.ts";
import type { KubeClient } from "../../src/kube/client.ts";
import type { KubeObject } from "../../src/kube/objects.ts";
import type { Stored } from "../../src/kube/types.ts";
import { watchList } from "../../src/kube/watch.ts";
import { CLOSED_RULES_FILE } from "../../src/render/host/policy-names.ts";
import { SUBJECTS } from "../../src/render/leaves.ts";
import { policyGrant } from "../../src/render/manifests/network-policy.ts";
import { type BareApi, startBareApi } from "../harness/bare-api.ts";
import { eventually } from "../harness/command.ts";
import { type CastPod, namespaceObjects, PODS } from "../harness/policy/cast.ts";
import { Party, probeCommand, wrongCells } from "../harness/policy/matrix.ts";
import {
  destroyNamespaces,
  OUTSIDE_ADDRESSES,
  outsideHost,
  PlainNode,
  type PluggedPod,
} from "../harness/policy/namespaces.ts";
import { expectTable, type Stage, setPolicies } from "../harness/policy/table.ts";
import { renderInput } from "../harness/render.ts";

// The agent's role against a real API server and real nftables. test/soak/network-policy.test.ts has real pods.
const SOON = { timeout: 30_000 };
const DB_FROM_WEB: PolicySpec = {
  podSelector: { matchLabels: { app: "db" } },
  ingress: [{ from: [{ podSelector: { matchLabels: { app: "web" } } }] }],
};
const ONLY_WEB = ["- * > shop/db", "+ shop/web > shop/db"];

let api: BareApi;
let reader: KubeClient;
let stage: Stage;
let n1: PlainNode;
let n2: PlainNode;
const running = new Map<string, PluggedPod>();
const failures: string[] = [];
const log = {
  info() {},
  failure: (error: unknown) => void failures.push(`${messageOf(error)} ${JSON.stringify(error)}`),
};

const pod = (id: string): PluggedPod => running.get(id) as PluggedPod;
const newcomer = (namespace: string, name: string): CastPod => {
  return { id: `${namespace}/${name}`, namespace, name, node: "n1", labels: { app: name }, ports: [] };
};
const settles = (parties: readonly Party[], expected: readonly string[]): Promise<void> =>
  eventually(async () => expect(await wrongCells(parties, expected, 1500)).toEqual([]), 60);

beforeAll(async () => {
  api = await startBareApi();
  for (const object of [...policyGrant((await renderInput()).cluster), ...namespaceObjects()])
    await api.admin.apply(object as KubeObject);
  reader = await api.client("agent", [SUBJECTS.agents]);
  await eventually(() => reader.list("/api/v1/pods"));
  const outside = await outsideHost();
  [n1, n2] = [await PlainNode.create(1, outside.namespace), await PlainNode.create(2, outside.namespace)];
  for (const [index, cast] of PODS.entries()) {
    const service = [`10.96.0.${index + 2}`, `fd96::${index + 2}`];
    running.set(cast.id, await { n1, n2 }[cast.node].run(api.admin, cast, index + 2, service));
  }
  const parties = [...[...running.values()].map(({ party }) => party), outside.party];
  for (const node of [n1, n2]) {
    await node.serve(parties);
    node.startAgent(reader, log);
  }
  stage = {
    admin: api.admin,
    parties,
    places: { outside: OUTSIDE_ADDRESSES, podRanges: { n1: n1.podRanges, n2: n2.podRanges } },
    async saved() {
      expect(failures[0]).toBeUndefined();
      return Promise.all(
        [n1, n2].map(async (node) => (await readIfPresent(join(node.stateDirectory, "policy.json"))) ?? ""),
      );
    },
  };
  await settles(parties, []);
});

afterAll(async () => {
  for (const node of [n1, n2]) await node?.stopAgent();
  await destroyNamespaces();
  await api?.stop();
});

test("every policy of the table gives the documented reachability, in every cell", () => expectTable(stage));

test("changed labels of a pod or a namespace take effect", async () => {
  const peer = { namespaceSelector: { matchLabels: { env: "prod" } }, podSelector: { matchLabels: { guest: "yes" } } };
  await setPolicies(stage, [["shop", { ...DB_FROM_WEB, ingress: [{ from: [peer] }] }]]);
  for (const path of ["ops/pods/job", "lab/pods/web"]) {
    await api.admin.mergePatch(`/api/v1/namespaces/${path}`, { metadata: { labels: { guest: "yes" } } });
  }
  await settles(stage.parties, ["- * > shop/db", "+ ops/job > shop/db"]);
  await api.admin.mergePatch("/api/v1/namespaces/lab", { metadata: { labels: { env: "prod" } } });
  await settles(stage.parties, ["- * > shop/db", "+ ops/job,lab/web > shop/db"]);
});

test("an isolated pod and its own node reach each other, and another node does not", async () => {
  await setPolicies(stage, [["shop", { podSelector: {}, policyTypes: ["Ingress", "Egress"] }]]);
  const nodes = [n1, n2].map(({ name, host }, index) => {
    return new Party(name, host.spawn(probeCommand(process.execPath)), [`10.0.0.${index + 1}`, `fd00::${index + 1}`]);
  });
  await Promise.all(nodes.map((party) => party.try([])));
  const others = ["- n2 > shop/db", "- shop/db > n2", "- n1 > shop/db service"];
  expect(await wrongCells([...nodes, pod("shop/db").party], others)).toEqual([]);
});

test("a pod cannot send under another's address, nor slip past by its link-local one", async () => {
  const [job, db] = [pod("ops/job"), pod("shop/db")];
  const borrowed = pod("shop/web").party.addresses[0];
  await db.namespace.sh(`ip address add fe80::db/64 dev eth0; nft -f - <<END
    table inet seen { counter arrived {}; chain in { type filter hook input priority 0; udp dport 9 counter name arrived; }; }
END`);
  const send = `const s = dgram.createSocket(process.argv[1]).bind(0, process.argv[2], () =>
    s.send("?", 9, process.argv[3], () => setTimeout(process.exit, 200)))`;
  const arrivals = async (): Promise<number> => {
    await job.namespace.sh(`ip address add ${borrowed}/32 dev lo`);
    await job.namespace.exec([process.execPath, "-e", send, "udp4", `${borrowed}`, `${db.party.addresses[0]}`]);
    await job.namespace.sh(`ip address delete ${borrowed}/32 dev lo`);
    await job.namespace.exec([process.execPath, "-e", send, "udp6", "::", "fe80::db%eth0"]);
    return Number(/packets (\d+)/.exec(await db.namespace.sh("nft reset counter inet seen arrived"))?.[1]);
  };
  // So that the borrower neither answers nor asks for the address, and its holder stays reachable.
  await job.namespace.sh("cd /proc/sys/net/ipv4/conf/all; echo 1 > arp_ignore; echo 2 > arp_announce");
  await setPolicies(stage, []);
  expect(await arrivals()).toBe(2);
  await setPolicies(stage, [["shop", DB_FROM_WEB]]);
  expect(await arrivals()).toBe(0);
});

test("while rules are replaced, nothing that both versions forbid gets through", async () => {
  const flood = `const s = dgram.createSocket("udp4"); console.log();
    setInterval(() => { for (let i = 0; i < 20; i++) s.send("?", 9, process.argv[1]) }, 1)`;
  const db = pod("shop/db");
  const child = pod("ops/job").namespace.spawn([process.execPath, "-e", flood, `${db.party.addresses[0]}`]);
  onTestFinished(() => void child.kill("SIGKILL"));
  await new Promise((resolve) => child.stdout.once("data", resolve));
  for (let port = 100; port < 110; port++) {
    await setPolicies(stage, [["shop", { ...DB_FROM_WEB, ingress: [{ ports: [{ port }] }] }]]);
  }
  const counted = (): Promise<string> => db.namespace.sh("nft list counter inet seen arrived");
  expect(await counted()).toContain("packets 0 ");
  await setPolicies(stage, []);
  await expect.poll(counted, SOON).not.toContain("packets 0 ");
});

test("with no policies left, neither are rules", async () => {
  expect(await n1.host.sh("nft list tables")).not.toContain("policy");
});

test("a stopped agent leaves the rules standing, and a new pod is closed even on an address that was open", async () => {
  await setPolicies(stage, [["shop", DB_FROM_WEB]]);
  const first = await n1.run(api.admin, newcomer("lab", "first"), 50);
  await settles([...stage.parties, first.party], ONLY_WEB);

  await n1.stopAgent();
  await first.unplug();
  const [heir, other] = [
    await n1.run(api.admin, newcomer("lab", "heir"), 50),
    await n1.run(api.admin, newcomer("lab", "other"), 51),
  ];
  const parties = [...stage.parties, heir.party, other.party];
  expect(await wrongCells(parties, [...ONLY_WEB, "- * > lab/heir,lab/other", "- lab/heir,lab/other > *"])).toEqual([]);

  n1.startAgent(reader, log);
  await settles(parties, ONLY_WEB);
});

test("a pod that the API has not told of is closed only where its namespace has policies", async () => {
  const [guarded, free] = [
    await n1.plug(newcomer("shop", "static"), "a", 52),
    await n1.plug(newcomer("lab", "static"), "b", 53),
  ];
  await settles([...stage.parties, guarded.party, free.party], [...ONLY_WEB, "- * > shop/static", "- shop/static > *"]);
});

test("after a boot pods are closed, and then the last policies apply while the API is down", async () => {
  await n1.stopAgent();
  await n1.host.sh("nft delete table inet bootkeel-policy; nft delete table bridge bootkeel-policy");
  await n1.host.exec(["nft", "-f", "-"], readFileSync(join(n1.stateDirectory, CLOSED_RULES_FILE), "utf8"));
  const local = "shop/web,shop/db,ops/job";
  const closed = [`- * > ${local}`, `- ${local} > *`, `- ${local} > * itself service`];
  expect(await wrongCells(stage.parties, closed)).toEqual([]);

  n1.startAgent(await api.client("agent", [], { dial: () => Promise.reject(new Error("down")) }));
  await settles(stage.parties, ONLY_WEB);
});

test("rules that a firewall's restart took away are put back", async () => {
  await n1.host.sh("nft flush table inet bootkeel-policy; nft delete table bridge bootkeel-policy");
  await expect.poll(() => n1.host.sh("nft list tables"), SOON).toContain("table bridge bootkeel-policy");
  expect(await wrongCells(stage.parties, ONLY_WEB)).toEqual([]);
});

test("a list of more than a page is read whole, and only its digest is kept", async () => {
  const path = "/api/v1/namespaces/lab/configmaps";
  const names = Array.from({ length: 501 }, (_, n) => `c${1000 + n}`);
  for (let n = 0; n < names.length; n += 50) {
    await Promise.all(
      names.slice(n, n + 50).map((name) => api.admin.request("POST", path, { body: { metadata: { name } } })),
    );
  }
  const stop = new AbortController();
  const seen: (readonly string[])[] = [];
  const note = (items: readonly string[]): void => {
    seen.push(items);
    stop.abort();
  };
  await watchList(api.admin, path, note, stop.signal, undefined, ({ metadata }: Stored) => metadata.name);
  expect(seen).toEqual([names]);
});
