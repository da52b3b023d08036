// Users have these files. If one stops opening, mend the reader and never the sample.
import { readFileSync } from "node:fs";
import { afterEach, expect, test, vi } from "vitest";
import { rosterOf } from "../../src/agent/approver/members.ts";
import { parseInventory } from "../../src/agent/inventory.ts";
import { declaredMachines } from "../../src/config/expand.ts";
import { clusterFromObject, loadCluster } from "../../src/config/load.ts";
import type { Machine } from "../../src/config/machine.ts";
import { recordIn } from "../../src/engine/addons/record.ts";
import { gatherFacts } from "../../src/engine/observe/facts.ts";
import { fixedSettings, refuseFixedChanges } from "../../src/operations/session/guards.ts";
import { withSession } from "../../src/operations/session/open.ts";
import { resourceFiles } from "../../src/platforms/cloud/files.ts";
import { readInfrastructureRecord } from "../../src/platforms/cloud/record.ts";
import { CLOUDS } from "../../src/platforms/clouds.ts";
import { readBundle } from "../../src/release/bundle/format.ts";
import { openFeed } from "../../src/release/feed/feed.ts";
import { cachedArtifact } from "../../src/render/join/artifact-cache.ts";
import { StateFolder } from "../../src/state/folder.ts";
import { splitPki } from "../../src/state/format.ts";
import { isChangingHands, storedRecord } from "../../src/state/record.ts";
import { folderHost } from "../harness/folder-host.ts";
import { repositoryFile } from "../harness/scratch.ts";
import { scratchFolder } from "../harness/trust.ts";

const sample = (name: string, format = 1): string => repositoryFile(`test/fixtures/formats-v${format}/${name}`);
const text = (name: string): string => readFileSync(sample(name), "utf8");

afterEach(() => vi.unstubAllEnvs());

test("an installed cluster's state opens, and its own file changes nothing that is fixed", async () => {
  vi.stubEnv("BOOTKEEL_KEY_FILE", sample("throw-away.key"));
  const loaded = await loadCluster([sample("cluster.yaml")]);
  await withSession(loaded, { stateDirectory: sample("state") }, { state: true }, async (session) => {
    const { record, unlocked } = session.state;
    expect(unlocked).toBe(true);
    expect(record).toEqual(JSON.parse(text("state/state.json")).record);
    expect(record.installed?.kubernetes).toBe("1.32.3");
    expect(record.podRanges.w1).toEqual(["10.244.1.0/24"]);
    expect(storedRecord({ ...record, machines: session.machines }).machines).toMatchObject(record.machines);
    // A key that was renamed would no longer be guarded.
    expect(fixedSettings(loaded.cluster, session.machines)).toMatchObject(record.fixed ?? expect.unreachable());
    expect(() => refuseFixedChanges(session, session.machines)).not.toThrow();
  });
});

test("a state in format 2 opens with its takeover, its recipients and every secret", async () => {
  vi.stubEnv("BOOTKEEL_KEY_FILE", sample("throw-away.key"));
  const loaded = await loadCluster([sample("cluster.yaml", 2)]);
  await withSession(loaded, { stateDirectory: sample("state", 2) }, { state: true }, async (session) => {
    const { record, recipients, pki = expect.unreachable() } = session.state;
    expect(isChangingHands(record)).toBe(true);
    expect(recipients).toEqual([...Object.keys(record.recipientNames ?? {}), record.recovery?.recipient]);
    expect(record.formerRecipients?.[0]?.knew).toContain(pki.authorities.kubernetes.current.key.digest);
    expect(() => splitPki(pki).secrets.map((secret) => secret.reveal())).not.toThrow();
    expect(() => refuseFixedChanges(session, session.machines)).not.toThrow();
  });
});

test("a state in format 1 is saved in format 2, and loses nothing", async () => {
  vi.stubEnv("BOOTKEEL_KEY_FILE", sample("throw-away.key"));
  const folder = scratchFolder();
  const state = await StateFolder.importCopy(folder, text("state/state.json"));
  await state.save({ record: { ...state.record, linkMtu: 1400 } });
  const { record, trust, secrets } = JSON.parse(text("state/state.json"));
  const saved = JSON.parse((await StateFolder.open(folder))?.exportCopy() ?? "");
  expect(saved).toMatchObject({ version: 2, record: { ...record, linkMtu: 1400 }, trust, secrets });
});

test.each<{ file: object; fixed: object }>(JSON.parse(text("fixed.json")))(
  "fixed settings are still worded as states hold them: %#",
  ({ file, fixed }) => {
    const { cluster } = clusterFromObject({ apiVersion: "bootkeel/v1", kind: "Cluster", name: "test", ...file }, "/");
    expect(fixedSettings(cluster, declaredMachines(cluster) as Machine[])).toMatchObject(fixed);
  },
);

test("a controller's record, ledger, update record and etcd settings open", async () => {
  const host = folderHost({
    "/var/lib/bootkeel/machine.json": text("machine.json"),
    "/var/lib/bootkeel/ledger": text("ledger"),
    "/var/lib/bootkeel/update.json": text("update.json"),
    "/etc/kubernetes/etcd-bootstrap.json": text("etcd-bootstrap.json"),
    "/etc/kubernetes/pki/ca.crt": "",
    "/etc/kubernetes/pki/sa.key": "",
  });
  const facts = await gatherFacts(host, "/var/lib/etcd", new AbortController().signal);
  const { clusterId, generation } = JSON.parse(text("state/state.json"));
  expect(facts).toMatchObject({
    record: { clusterId, generation, cluster: "test", machine: "c1" },
    update: { updateSerial: 3, installed: { kubernetes: "1.32.3", origin: "packages" }, upgradingTo: "1.33.4" },
    etcdBootstrap: { initialCluster: "c1=https://192.0.2.11:2380", state: "new", token: clusterId },
    files: { "/etc/kubernetes/pki/ca.crt": { secret: false }, "/etc/kubernetes/pki/sa.key": { secret: true } },
  });
});

test.each([1, 2])("what was made on a cloud opens in format %i, and can be declared again", (format) => {
  const { model, outputs } = readInfrastructureRecord(sample("", format)) ?? expect.unreachable();
  expect(outputs?.instances["prod-c1"]?.id).toBe("i-00");
  expect(JSON.stringify(resourceFiles(CLOUDS[model.cloud], model))).toContain("prod-c1");
});

test("an addon's record opens", () => {
  const { name, prune, objects } = recordIn(JSON.parse(text("addon.json")));
  expect([name, prune, objects.map(({ kind }) => kind)]).toEqual(["shop", "safe", ["Namespace", "Deployment"]]);
});

test("the inventory and a pool's members open", () => {
  const data = { "inventory.json": text("inventory.json"), "members.json": text("members.json") };
  expect(parseInventory(data["inventory.json"]).machines.map(({ name }) => name)).toEqual(["c1", "w1"]);
  expect(rosterOf({ metadata: { name: "" }, data })?.members).toMatchObject([
    { pool: "spot", addresses: ["192.0.2.130"], podRanges: ["10.244.9.0/24"] },
  ]);
});

test("a bundle opens", async () => {
  const { index, extentOf } = await readBundle(sample("bundle.tar"));
  expect(index.kubernetes).toEqual(["1.33.4"]);
  expect([...index.parts, ...index.files].map((file) => extentOf(file).size)).toEqual([7, 4, 8]);
});

test("a feed opens, with each of its releases on offer and its blobs where they are looked for", () => {
  const { entries } = openFeed(text("feed.json"), text("feed.pub").trim(), "feed.json");
  expect(entries.map(({ release }) => release.kubernetes)).toEqual(["1.33.4", "1.34.3"]);
  const { release, blobs } = entries[0] ?? expect.unreachable();
  expect(blobs).toHaveProperty([cachedArtifact(release, { kind: "program", name: "kubelet" }, "amd64").id]);
});
