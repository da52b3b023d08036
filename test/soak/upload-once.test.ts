import { beforeAll, expect, test } from "vitest";
import type { ProgressEvent } from "../../src/base/events.ts";
import { PORTS } from "../../src/render/ports.ts";
import { eventually, forSuite, PlainHosts, Project } from "../harness/index.ts";

const NAMES = ["c1", "w1", "w2", "w3", "w4"];
const CUT_OFF = `nft 'table inet cut {
  chain inbound { type filter hook input priority 0; tcp dport ${PORTS.sharing} drop; }
  chain outbound { type filter hook output priority 0; tcp dport ${PORTS.sharing} drop; }
}'`;
const LISTENING = `ss -Hltn sport = :${PORTS.sharing}`;
const LEFTOVERS = `${LISTENING}; find /var/lib/bootkeel /opt/bootkeel -maxdepth 2 -name '.incoming-*'`;

let hosts: PlainHosts;
let project: Project;
forSuite(() => project);

function write(version: string, names: readonly string[]): void {
  const machines = names.map((name) => hosts.machine(name, name === "c1" ? "control-plane" : "worker"));
  project.write({ kubernetes: { version }, machines });
}

async function onEach(script: string): Promise<string[]> {
  return Promise.all(NAMES.map(async (name) => (await hosts.exec(name, script)).stdout));
}

/** In MB, as the kernel counts them: what this computer has sent, and what each host has been sent by anyone. */
async function counters(): Promise<number[]> {
  const bridge = await project.spawn(["awk", '$1 == "hosts:" { print $10 }', "/proc/net/dev"]).succeeds();
  const links = await onEach(`awk '$1 == "eth0:" { print $2 }' /proc/net/dev`);
  return [bridge, ...links].map((bytes) => Number(bytes) / 1e6);
}

async function countedApply(...args: string[]) {
  const before = await counters();
  const { stderr } = await project.apply("--json", ...args);
  const [sent = 0, c1 = 0, w1 = 0, w2 = 0, w3 = 0, w4 = 0] = (await counters()).map(
    (mb, at) => mb - Number(before[at]),
  );
  const lines = stderr.split("\n").filter((line) => line.startsWith("{"));
  const events: ProgressEvent[] = lines.map((line) => JSON.parse(line));
  const notices = events.flatMap((event) => (event.type === "notice" ? event.message : []));
  console.log({ sent, c1, w1, w2, w3, w4 });
  return { sent, c1, w1, w2, w3, w4, events, notices: notices.join("\n") };
}

beforeAll(async () => {
  hosts = await PlainHosts.create(NAMES);
  project = new Project({}, hosts);
});

test("an install sends everything once, compressed, and once more for a machine that is cut off", async () => {
  await hosts.sh("w2", CUT_OFF);
  write("1.33.4", ["c1", "w1", "w2"]);
  const { sent, c1, w1, w2, events, notices } = await countedApply();
  expect(w1).toBeGreaterThan(100);
  expect(w1).toBeLessThan(250);
  expect(sent).toBeGreaterThan(c1);
  expect(sent).toBeLessThan(1.05 * (c1 + w2));
  expect(notices).toMatch(/could not fetch from \w+ on 10263\/tcp/);
  const detail = expect.stringMatching(/^about \d+ (s|min) left, \d+ of \d+ MB$/);
  expect(events).toContainEqual(expect.objectContaining({ type: "progress", detail }));
  expect((await onEach(LEFTOVERS)).join("")).toBe("");
});

test("an upgrade sends no more than its control-plane node needs", async () => {
  await hosts.sh("w2", "nft delete table inet cut");
  write("1.34.3", ["c1", "w1", "w2"]);
  const { sent, c1, w1, w2, notices } = await countedApply("--prepare-only");
  expect(Math.min(w1, w2)).toBeGreaterThan(30);
  expect(sent).toBeLessThan(1.05 * c1);
  expect(notices).not.toContain("could not fetch");
  expect((await onEach(LEFTOVERS)).join("")).toBe("");
});

test("two added machines cost one upload", async () => {
  write("1.33.4", NAMES);
  const { sent, w3, w4 } = await countedApply("--prepare-only");
  expect(Math.min(w3, w4)).toBeGreaterThan(100);
  expect(sent).toBeLessThan(1.05 * w3);
});

test("a run that is killed leaves nothing listening, and nothing kept", async () => {
  write("1.33.4", NAMES);
  // Its wait for a peer keeps the run going.
  await hosts.sh("w4", CUT_OFF);
  for (const name of ["w3", "w4"]) await hosts.sh(name, "rm -rf /opt/bootkeel/kubelet/* /opt/bootkeel/cni/*");
  const apply = await project.start("apply", "--yes", "--prepare-only");
  await eventually(async () => expect((await onEach(LISTENING)).join("")).toContain(`:${PORTS.sharing}`));
  expect((await apply.kill()).code).toBe(-1);
  await eventually(async () => expect((await onEach(LEFTOVERS)).join("")).toBe(""), 20);
});
