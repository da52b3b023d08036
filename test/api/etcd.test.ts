import type { ChildProcess } from "node:child_process";
import { createWriteStream, readdirSync } from "node:fs";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { createAuthority, issueLeaf } from "../../src/pki/issue.ts";
import { freeze } from "../harness/freeze.ts";
import { ISSUE, LoopbackEtcd, peerUrl } from "../harness/loopback-etcd.ts";

const PATIENT = { timeout: 30_000, interval: 200 };

let etcd: LoopbackEtcd;
let first: ChildProcess;
let second: ChildProcess;
const clientOf: LoopbackEtcd["clientOf"] = (...args) => etcd.clientOf(...args);

beforeAll(async () => {
  etcd = await LoopbackEtcd.create();
  first = etcd.start(1, "new", [1]);
  const client = clientOf(1);
  await vi.waitUntil(() => client.healthy(), PATIENT);
});

afterAll(() => etcd?.destroy());

test("many calls, a refused one among them, share one connection", async () => {
  const [client, before] = [clientOf(1), etcd.dials];
  const [status, members] = await Promise.all([client.status(), client.members()]);
  expect(status).toMatchObject({ leader: status.memberId, version: expect.stringMatching(/^3\./), isLearner: false });
  expect(status.dbSize).toBeGreaterThan(0);
  expect(members).toMatchObject([{ id: status.memberId, name: "m1", peerURLs: [peerUrl(1)], isLearner: false }]);
  await expect(client.remove("abc")).rejects.toMatchObject({ code: "etcd.member-not-found" });
  expect(await client.get("absent")).toBeUndefined();
  expect(etcd.dials - before).toBe(1);
});

test("it reads what etcdctl wrote, and takes a snapshot that etcdutl restores", async () => {
  const client = clientOf(1);
  await etcd.namespace.sh(`seq 150000 | ${etcd.etcdctl(1)} put /clé`);
  expect((await client.get("/clé"))?.toString()).toMatch(/^1\n2\n[\d\n]*\n150000\n$/);
  expect(await etcd.namespace.sh(`${etcd.etcdctl(1)} member list`)).toContain((await client.status()).memberId);
  await client.snapshot(createWriteStream(etcd.at("snapshot.db")));
  await etcd.namespace.sh(`chroot ${etcd.at()} /tools/bin/etcdutl snapshot restore /snapshot.db --data-dir /restored`);
  expect(readdirSync(etcd.at("restored/member")).sort()).toEqual(["snap", "wal"]);
});

test("neither side accepts a certificate from another CA, or for another name", async () => {
  const other = await createAuthority("etcd", ISSUE);
  const stranger = await issueLeaf(other, { commonName: "someone", usages: ["client"] }, ISSUE);
  await expect(clientOf(1, stranger).members()).rejects.toMatchObject({ code: "etcd.unreachable" });
  await expect(clientOf(1, { ca: other.cert }).members()).rejects.toThrow(/certificate/);
  await expect(clientOf(1, { host: "192.0.2.1" }).members()).rejects.toThrow(/does not match/);
});

test("a member that is absent or frozen gives an error, and the client works again after it", async () => {
  await expect(clientOf(3).status()).rejects.toMatchObject({ code: "etcd.unreachable" });
  const client = clientOf(1, { patienceMs: 1500 });
  await vi.waitFor(() => client.status(), PATIENT);
  await freeze(first);
  await expect(client.status()).rejects.toThrow("it was silent for 1.5 s");
  await expect(client.status()).rejects.toThrow("it was silent for 1.5 s");
  first.kill("SIGCONT");
  await vi.waitFor(() => client.status(), PATIENT);
});

test("a learner is promoted only once it is in sync, and can then lead", async () => {
  const [one, two] = [clientOf(1), clientOf(2)];
  const learner = await one.addLearner(peerUrl(2));
  expect(learner).toMatchObject({ name: "", isLearner: true, members: { length: 2 } });
  await expect(one.promote(learner.id)).rejects.toMatchObject({ code: "etcd.learner-not-in-sync" });
  second = etcd.start(2, "existing", [1, 2]);
  await vi.waitUntil(async () => (await two.status().catch(() => undefined))?.isLearner, PATIENT);
  await vi.waitFor(() => one.promote(learner.id), PATIENT);
  // etcd looks at how far a member lags before it looks at what it is, and this one lags by its own promotion.
  await vi.waitFor(
    () => expect(one.promote(learner.id)).rejects.toMatchObject({ code: "etcd.not-a-learner" }),
    PATIENT,
  );
  // A member ignores a hand-over until it has applied its own promotion.
  await vi.waitUntil(async () => !(await two.status()).isLearner && (await two.healthy()), PATIENT);
  await one.moveLeader(learner.id);
  await vi.waitUntil(async () => (await two.status()).leader === learner.id, PATIENT);
  await expect(one.moveLeader(learner.id)).rejects.toMatchObject({ code: "etcd.not-leader" });
});

test("without quorum it is unhealthy and still lists members; with it, a member can be removed", async () => {
  const [one, two] = [clientOf(1), clientOf(2)];
  const { memberId } = await one.status();
  await freeze(first);
  expect(await two.healthy()).toBe(false);
  expect(await two.members()).toHaveLength(2);
  first.kill("SIGCONT");
  await vi.waitUntil(() => two.healthy(), PATIENT);
  await vi.waitFor(() => two.remove(memberId), PATIENT);
  expect((await two.members()).map(({ name }) => name)).toEqual(["m2"]);
  expect(second.exitCode).toBeNull();
});
