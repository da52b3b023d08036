import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, describe, expect, test, vi } from "vitest";
import { inventoryText } from "../../src/agent/approver/members.ts";
import { backUpIfDue } from "../../src/agent/backup/attempt.ts";
import { type Job, WORK_FILES } from "../../src/agent/operator/node-controller/objects.ts";
import { ownConfig } from "../../src/agent/operator/node-controller/own-config.ts";
import { startRelay } from "../../src/agent/operator/node-controller/relay.ts";
import { openJob, readOutcome, writeOutcome } from "../../src/agent/operator/node-controller/work-files.ts";
import type { readIfPresent, replaceFile } from "../../src/base/files.ts";
import { RECORD_PATH } from "../../src/engine/machine/install-manifest.ts";
import { gatherFacts } from "../../src/engine/observe/facts.ts";
import { readUpdateRecord, UPDATE_PATH } from "../../src/engine/operator/updates.ts";
import type { Step } from "../../src/engine/step.ts";
import type { KubeClient } from "../../src/kube/client.ts";
import { watchList } from "../../src/kube/watch.ts";
import { openProgress } from "../../src/operations/join/progress.ts";
import type { Session } from "../../src/operations/session/types.ts";
import { readClusterFiles } from "../../src/operations/state/machine-files.ts";
import { refuseOtherEngine } from "../../src/platforms/docker/record.ts";
import { forwardedPorts, onPrivateNetwork } from "../../src/platforms/qemu/cards.ts";
import { refuseOtherFolder } from "../../src/platforms/qemu/record.ts";
import { findSandbox, publishedPort, readRecord } from "../../src/platforms/sandbox/record.ts";
import { OPERATOR_PATHS } from "../../src/render/operator/names.ts";
import type { StateFolder } from "../../src/state/folder.ts";
import { folderHost } from "../harness/folder-host.ts";
import { scratchFolder } from "../harness/trust.ts";

/** The files that the agent reads at fixed paths. */
const machine = vi.hoisted(() => new Map<string, string>());
vi.mock("../../src/base/files.ts", async (original) => {
  const real = await original<{ readIfPresent: typeof readIfPresent; replaceFile: typeof replaceFile }>();
  const isFixed = (path: string): boolean => /^\/(var\/lib|etc)\/bootkeel\//.test(path);
  return {
    ...real,
    readIfPresent: async (path: string) => (isFixed(path) ? machine.get(path) : real.readIfPresent(path)),
    replaceFile: async (path: string, text: string) =>
      isFixed(path) ? machine.set(path, text) : real.replaceFile(path, text),
  };
});
vi.mock("../../src/kube/watch.ts");

afterEach(() => {
  machine.clear();
  vi.unstubAllEnvs();
  vi.clearAllMocks();
});

const DAMAGED = ["", '{"version":1,"a', "null", "{}", '{"version":1}', '{"version":0}'];
const NEWER = '{"version":2}';
const { signal } = new AbortController();

function folderWith(name: string, text: string): string {
  const folder = scratchFolder();
  writeFileSync(join(folder, name), text);
  return folder;
}

function onMachine<T>(path: string, read: () => T): (text: string) => T {
  return (text) => {
    machine.set(path, text);
    return read();
  };
}

function clusterFiles(text: string): Promise<string[]> {
  const session = { connections: { host: () => folderHost({ [RECORD_PATH]: text }) }, task: { signal } };
  return readClusterFiles(session as unknown as Session, undefined as never, []);
}

const vmIn = (folder: string) => ({ id: "vm", mac: "52:00:00:00:00:01", folder });
const job = { machine: { config: { components: [] } }, pool: {} } as unknown as Job;
const MACHINE = ["machine.damaged-record", "machine.newer-format"] as const;
const QEMU = ["qemu.damaged-record", "qemu.newer-format"] as const;

describe.each<[name: string, damaged: string, newer: string, read: (text: string) => unknown]>([
  ["machine.json", ...MACHINE, (text) => gatherFacts(folderHost({ [RECORD_PATH]: text }), "/var/lib/etcd", signal)],
  ["machine.json", ...MACHINE, clusterFiles],
  ["update.json", ...MACHINE, onMachine(UPDATE_PATH, readUpdateRecord)],
  ["job.json", ...MACHINE, openJob],
  [
    "hooks.json",
    "agent.damaged-file",
    "agent.config-version",
    onMachine(OPERATOR_PATHS.hooks, () => ownConfig(job, { action: { kind: "record" } } as Step)),
  ],
  [
    "/var/lib/bootkeel/state",
    "state.damaged",
    "state.too-new",
    (state) => backUpIfDue("c1", {} as never, { state, clusterFile: "", lock: "" }),
  ],
  [
    "members.json",
    "inventory.damaged",
    "inventory.newer-format",
    (text) => inventoryText({ metadata: { name: "" }, data: { "inventory.json": "", "members.json": text } }),
  ],
  ["ports.json", ...QEMU, (text) => forwardedPorts(vmIn(folderWith("ports.json", text)))],
  ["qemu.json", ...QEMU, (text) => refuseOtherFolder(folderWith("qemu.json", text), "/nonexistent")],
  [
    "docker.json",
    "docker.damaged-record",
    "docker.too-new",
    (text) => refuseOtherEngine(folderWith("docker.json", text), expect.unreachable),
  ],
  [
    "sandbox.json",
    "sandbox.damaged",
    "sandbox.too-new",
    (text) => readRecord({ id: "a", runtime: "", directory: folderWith("sandbox.json", text) }),
  ],
  [
    "boot.json",
    "boot.damaged-record",
    "boot.newer-format",
    (text) => openProgress({ directory: folderWith("boot.json", text) } as StateFolder),
  ],
])("%s", (name, damaged, newer, read) => {
  const refusal = (code: string) => ({ code, message: expect.stringContaining(name), fix: expect.any(String) });

  test("is named when it is damaged, and nobody is told to upgrade", async () => {
    for (const text of DAMAGED) {
      const expected = { ...refusal(damaged), fix: expect.not.stringContaining("Upgrade") };
      await expect((async () => read(text))(), text).rejects.toMatchObject(expected);
    }
  });

  test("is refused when it is newer", async () => {
    const version = newer === "state.too-new" ? 3 : 2;
    await expect((async () => read(JSON.stringify({ version })))()).rejects.toMatchObject(refusal(newer));
  });
});

test("a machine with no record is new, unless it runs Bootkeel's kubelet", async () => {
  const programs = { "/opt/bootkeel/kubelet/1.34.3/bin/kubelet": "" };
  const factsWith = (units: string) => gatherFacts(folderHost(programs, units), "/var/lib/etcd", signal);
  expect((await factsWith("Environment=\nActiveState=active")).record).toBeUndefined();
  await expect(factsWith("Environment=BOOTKEEL_CONFIG=kubelet:k1\nActiveState=active")).rejects.toMatchObject({
    code: "machine.damaged-record",
    message: expect.stringContaining("machine.json is missing"),
  });
});

test.each(["{", NEWER])("the agent starts although job.json holds %s, and says so", async (text) => {
  machine.set(WORK_FILES.job, text);
  const log = { info: vi.fn(), failure: vi.fn() };
  await startRelay({ log, signal }, {} as KubeClient, "c1");
  expect(log.failure.mock.calls).toMatchObject([[{ message: expect.stringContaining("job.json") }]]);
  expect(watchList).toHaveBeenCalledOnce();
});

test("an outcome has a version, and one that cannot be read does not fail the next order", async () => {
  for (const text of ["{", '{"version":2,"id":"a"}']) {
    machine.set(WORK_FILES.outcome, text);
    expect(await readOutcome("a")).toBeUndefined();
  }
  await writeOutcome("a", { result: "null" });
  expect(await readOutcome("a")).toEqual({ version: 1, id: "a", result: "null" });
  expect(await readOutcome("b")).toBeUndefined();
});

test("a pool's member that lacks its fields is damage", () => {
  const data = { "inventory.json": '{"version":1,"machines":[]}', "members.json": '{"version":1,"members":[null]}' };
  expect(() => inventoryText({ metadata: { name: "" }, data })).toThrow(/^members.json .* is damaged/);
});

test("a VM whose ports.json is damaged gets new ports when it starts, and a newer one is kept", async () => {
  const start = (folder: string) =>
    onPrivateNetwork({ ...vmIn(folder), architecture: "amd64", kvm: false, ports: [22] }, "id");
  const [damaged, newer] = [folderWith("ports.json", "{"), folderWith("ports.json", NEWER)];
  expect(String(await start(damaged))).toContain(`127.0.0.1:${forwardedPorts(vmIn(damaged))[22]}-:22`);
  await expect(start(newer)).rejects.toMatchObject({ code: "qemu.newer-format" });
  expect(readFileSync(join(newer, "ports.json"), "utf8")).toBe(NEWER);
});

test("a damaged sandbox.json is in no other sandbox's way, and deleting it frees its own", () => {
  vi.stubEnv("XDG_DATA_HOME", scratchFolder());
  const broken = findSandbox("one", "/one");
  mkdirSync(broken.directory, { recursive: true });
  writeFileSync(join(broken.directory, "sandbox.json"), "{");
  const other = findSandbox("two", "/two");
  expect(other.id).not.toBe(broken.id);
  expect(publishedPort(other, "c1", 22)).toBeGreaterThan(0);
  rmSync(join(broken.directory, "sandbox.json"));
  expect(readRecord(findSandbox("one", "/one")).ports).toEqual({});
});
