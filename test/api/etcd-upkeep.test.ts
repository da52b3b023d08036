import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { keepRoom } from "../../src/agent/etcd/upkeep.ts";
import { damageIn, ETCD_LAST_WORDS } from "../../src/engine/etcd/damage.ts";
import type { EtcdClient } from "../../src/etcd/client.ts";
import { memberStatuses } from "../../src/etcd/members.ts";
import { etcdProblems } from "../../src/etcd/problems.ts";
import { liftAlarms, oddOnesOut } from "../../src/etcd/upkeep.ts";
import { LoopbackEtcd, QUOTA } from "../harness/loopback-etcd.ts";

const PATIENT = { timeout: 30_000, interval: 200 };
const ALL = [1, 2, 3];

let etcd: LoopbackEtcd;
let clients: EtcdClient[];
const ctl = (words: string, member = 1): Promise<string> => etcd.namespace.sh(`${etcd.etcdctl(member)} ${words}`);
const problems = async () => etcdProblems(await memberStatuses(clients));
const becomesWell = () => vi.waitFor(async () => expect(await problems()).toEqual([]), PATIENT);

async function fill(key: string): Promise<void> {
  const put = `seq 140000 | ${etcd.etcdctl(1)} put ${key} 2>&1 || break`;
  expect(await etcd.namespace.sh(`for n in $(seq 30); do ${put}; done`)).toContain("database space exceeded");
}

async function round(locked = false): Promise<string[]> {
  const said: string[] = [];
  const byId = await Promise.all(clients.map(async (client) => [(await client.status()).memberId, client] as const));
  const log = { info: (line: string) => void said.push(line), failure: () => {} };
  await keepRoom({ clients: new Map(byId), isLocked: async () => locked, log });
  return said;
}

beforeAll(async () => {
  etcd = await LoopbackEtcd.create();
  for (const member of ALL) etcd.start(member, "new", ALL);
  clients = ALL.map((member) => etcd.clientOf(member));
  await becomesWell();
});

afterAll(() => etcd?.destroy());

test("a survey changes no key and no revision, and a round with nothing to gain does nothing", async () => {
  const everything = async () => JSON.parse(await ctl("get --prefix '' -w json"));
  const before = await everything();
  expect(await memberStatuses(clients)).toMatchObject(ALL.map(() => ({ healthy: true, quotaBytes: QUOTA })));
  expect(await round()).toEqual([]);
  expect(await everything()).toEqual(before);
});

test("full of keys, it is named and stays refused; once they are deleted, a round mends it, the leader last", async () => {
  // The file outgrows the keys, so the first alarms have room behind them.
  const fillAndMend = async (): Promise<void> => {
    for (let turn = 0; turn < 12; turn++) {
      await fill(`/filler/${turn}-$n`);
      await round();
    }
  };
  await expect(fillAndMend()).rejects.toMatchObject({ code: "etcd.full" });
  expect(await problems()).toMatchObject([
    { cause: expect.stringContaining("NOSPACE"), fix: expect.stringContaining("quota-backend-bytes") },
  ]);

  await ctl("del --prefix /filler/");
  expect(await round(true)).toEqual([]);
  const said = await round();
  const leader = (await memberStatuses(clients)).find(({ role }) => role === "leader");
  expect(said.slice(2)).toEqual([expect.stringContaining(`defragmented ${leader?.name}`), "lifted the alarm NOSPACE"]);
  expect(await problems()).toEqual([]);
  await ctl("put /word new");
});

test("a member that is cut off from its peers is named with the port", async () => {
  // It can be told from the others only by the port that it listens on, so it stops hearing answers too.
  const own = await etcd.namespace.sh(`ss -Htnp '( sport = :32380 )' | grep -o 'pid=[0-9]*' | head -n 1`);
  const ports = await etcd.namespace.sh(
    `ss -Htnp | grep '${own.trim()},' | awk '$5 ~ /2380$/ { print $4 }' | cut -d: -f2`,
  );
  const drop = `tcp dport { 32380, ${ports.trim().split("\n")} } drop; tcp dport { 12380, 22380 } tcp flags == syn drop`;
  await etcd.namespace.sh(`nft 'table ip cut { chain in { type filter hook input priority 0; ${drop}; }; }'`);
  onTestFinished(async () => {
    await etcd.namespace.sh("nft delete table ip cut");
    await becomesWell();
  }, 40_000);
  const cause = "its etcd member runs, but is cut off from m1 and m2 on TCP port 32380";
  await vi.waitFor(async () => expect(await problems()).toMatchObject([{ machine: "m3", cause }]), PATIENT);
});

test("a member's hash covers its keys, and nothing else in its file", async () => {
  const hash = async () => clients[0]?.hash();
  const before = await hash();
  await ctl("lease grant 600");
  expect(await hash()).toBe(before);
  await ctl("put /word first");
  expect(await hash()).not.toBe(before);
});

test("the member whose keys differ is found by the majority, and the alarm stays until it is out", async () => {
  await ctl("put /word kept", 3);
  await etcd.stop(3, "SIGTERM");
  await etcd.namespace.sh(`cd ${etcd.at()}; cp -a m3 whole; LC_ALL=C sed -i s/kept/lost/g m3/member/snap/db`);
  etcd.start(3, "new", ALL);
  await becomesWell();
  expect(await oddOnesOut(clients)).toEqual([clients[2]]);

  const raise = `{"action": "ACTIVATE", "memberID": "1", "alarm": "CORRUPT"}`;
  const tls = `--cacert ${etcd.at("ca.crt")} --cert ${etcd.at("tls.crt")} --key ${etcd.at("tls.key")}`;
  await etcd.namespace.sh(`curl -sf ${tls} https://127.0.0.1:12379/v3/maintenance/alarm -d '${raise}'`);
  expect(await problems()).toMatchObject([{ cause: expect.stringContaining("CORRUPT") }]);
  expect(await Promise.all(clients.map((client) => client.healthy()))).toEqual([true, true, true]);
  await expect(liftAlarms(clients)).rejects.toMatchObject({ code: "etcd.corrupt" });
  await etcd.stop(3, "SIGTERM");
  expect(await liftAlarms(clients.slice(0, 2))).toBe(true);
  await ctl("put /word again");
});

test.each([
  ["the database's first pages are overwritten", "dd if=/dev/urandom of=snap/db bs=16k count=1 conv=notrunc"],
  ["the database's other pages are overwritten", "dd if=/dev/urandom of=snap/db bs=4k seek=2 count=99 conv=notrunc"],
  ["the database's other pages are zeroed", "dd if=/dev/zero of=snap/db bs=4k seek=2 count=99 conv=notrunc"],
  ["the database is cut short", "truncate -s 9000 snap/db"],
  ["the log's start is overwritten", "dd if=/dev/urandom of=$(ls wal/*.wal) bs=16k count=1 conv=notrunc"],
  ["a byte of the log changes", "printf X | dd of=$(ls wal/*.wal) bs=1 seek=50000 conv=notrunc"],
  ["the log is emptied", ": > $(ls wal/*.wal)"],
])("a member's last words blame its data when %s", async (_, harm) => {
  await etcd.namespace.sh(`cd ${etcd.at()}; rm -r m3; cp -a whole m3; cd m3/member; ${harm}`);
  expect(await lastWords()).toSatisfy((lines: string[]) => damageIn(lines) !== undefined);
});

test("they do not when its port is taken", async () => {
  await etcd.namespace.sh(`cd ${etcd.at()}; rm -r m3; cp -a whole m3`);
  const squatter = etcd.namespace.spawn([process.execPath, "-e", "net.createServer().listen(32380, console.log)"]);
  await once(squatter.stdout, "data");
  const lines = await lastWords();
  expect(lines.join()).toContain("address already in use");
  expect(damageIn(lines)).toBeUndefined();
});

/** Starts the third member, and reads its log as the kubelet would have kept it. */
async function lastWords(): Promise<string[]> {
  const child = etcd.start(3, "new", ALL);
  const timer = setTimeout(() => child.kill("SIGKILL"), 20_000);
  const text = Buffer.concat(await child.stderr.toArray()).toString();
  clearTimeout(timer);
  const folder = etcd.at("pods/kube-system_etcd-m3_1/etcd");
  mkdirSync(folder, { recursive: true });
  writeFileSync(`${folder}/0.log`, text.replace(/^/gm, "2030-01-01T00:00:00Z stderr F "));
  const script = ETCD_LAST_WORDS.replace("/var/log/", etcd.at("/"));
  return execFileSync("sh", ["-c", script], { encoding: "utf8" }).trim().split("\n");
}
