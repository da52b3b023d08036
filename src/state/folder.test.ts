import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { API_SERVER, desiredPki, REQUESTS, scratchFolder } from "../../test/harness/trust.ts";
import { type ProgressEvent, quietTask } from "../base/events.ts";
import { credentialsOf } from "../pki/pki.ts";
import { reconcilePki } from "../pki/reconcile.ts";
import { StateFolder } from "./folder.ts";
import { macOf, splitPki } from "./format.ts";
import { createIdentity } from "./identity.ts";
import { EMPTY_RECORD } from "./record.ts";
import { sealVault } from "./vault.ts";

const { pki } = await reconcilePki(undefined, desiredPki());
let home: string;
let directory: string;
let file: string;

beforeEach(() => {
  home = scratchFolder();
  directory = join(home, "state");
  file = join(directory, "state.json");
  vi.stubEnv("XDG_CONFIG_HOME", home);
  vi.stubEnv("BOOTKEEL_KEY_FILE", "");
});
afterEach(() => vi.unstubAllEnvs());

async function saved(): Promise<StateFolder> {
  const state = await StateFolder.create(directory, "prod");
  await state.save({ pki });
  return state;
}

async function reopened(): Promise<StateFolder> {
  return (await StateFolder.open(directory)) ?? expect.unreachable("the state is missing");
}

function become(name: string): Promise<string> {
  vi.stubEnv("BOOTKEEL_KEY_FILE", join(home, name));
  return createIdentity(join(home, name));
}

test("nothing is written until the first save, which makes a private key file and says where", async () => {
  const state = await StateFolder.create(directory, "prod");
  expect(readdirSync(home)).toEqual([]);
  expect(await StateFolder.open(directory)).toBeUndefined();
  const events: ProgressEvent[] = [];
  await state.save({}, { ...quietTask, emit: (event) => events.push(event) });
  const key = join(home, "bootkeel", "identity.txt");
  expect(events).toEqual([{ type: "notice", message: expect.stringContaining(key) }]);
  expect(statSync(key).mode & 0o777).toBe(0o600);
  expect((await reopened()).clusterId).toBe(state.clusterId);
});

test("every secret comes back, and none is on disk in the clear", async () => {
  await saved();
  const values = splitPki(pki).secrets.map((secret) => secret.reveal());
  expect(splitPki((await reopened()).pki ?? expect.unreachable()).secrets.map((s) => s.reveal())).toEqual(values);
  const text = readFileSync(file, "utf8");
  const visible = text + Buffer.from(JSON.parse(text).secrets, "base64").toString("latin1");
  expect(visible).not.toContain("PRIVATE KEY");
  expect(visible).not.toContain(pki.encryption.current.key.reveal());
  expect(readdirSync(directory)).toEqual(["state.json"]);
});

test("without a key it gives certificates, digests and a preview, and refuses secrets and changes", async () => {
  await saved();
  await become("stranger");
  const locked = await reopened();
  expect(locked.unlocked).toBe(false);
  const requests = [{ ...API_SERVER, names: ["new.example.test"] }, ...REQUESTS.slice(1)];
  const preview = await reconcilePki(locked.pki, desiredPki({ requests, preview: true }));
  expect(preview.changes.map(({ id }) => id)).toEqual(["apiserver/c1"]);
  const { leaf, encryptionConfig } = credentialsOf(preview.pki);
  expect(leaf("admin").cert).toBe(pki.leaves.admin?.cert);
  expect(encryptionConfig.digest).toBe(pki.encryptionConfig.digest);
  expect(() => leaf("admin").key.reveal()).toThrow(/no key in .*stranger fits/);
  await locked.save({ pki: locked.pki, record: locked.record });
  await expect(locked.save({ record: { ...EMPTY_RECORD, linkMtu: 1 } })).rejects.toMatchObject({
    code: "state.locked",
  });
});

test("the generation rises only with a change, and a change to the record leaves the ciphertext alone", async () => {
  const before = (await saved()).exportCopy().split("\n");
  const state = await reopened();
  await state.save({ pki, record: { confinedFromStart: true, podRanges: {}, machines: [], linkMtu: undefined } });
  expect(state.exportCopy().split("\n")).toEqual(before);
  await state.save({ record: { linkMtu: 1450, ...EMPTY_RECORD } });
  const added = state
    .exportCopy()
    .split("\n")
    .filter((line) => !before.includes(line));
  expect(added.map((line) => line.trim().split(":")[0])).toEqual(['"generation"', '"ancestors"', '"linkMtu"', '"mac"']);
  expect(state.generation).toBe(2);
});

test("of a machine's settings only ssh is kept", async () => {
  const settings = { ssh: { user: "admin" }, hooks: { before: "login --password hunter2" } };
  const machine = { name: "c1", role: "worker", address: "192.0.2.1", addresses: ["192.0.2.1"], settings } as const;
  await (await saved()).save({ record: { ...EMPTY_RECORD, machines: [machine] } });
  expect((await reopened()).record.machines).toEqual([{ ...machine, settings: { ssh: { user: "admin" } } }]);
});

test("a save never overwrites another run's, and one run's saves queue up", async () => {
  const latecomer = await StateFolder.create(directory, "prod");
  const [first, second] = [await saved(), await reopened()];
  await expect(latecomer.save({})).rejects.toMatchObject({ code: "state.changed" });
  await Promise.all([1400, 1450].map((linkMtu) => first.save({ record: { ...EMPTY_RECORD, linkMtu } })));
  await expect(second.save({ record: { ...EMPTY_RECORD, linkMtu: 1 } })).rejects.toMatchObject({
    code: "state.changed",
  });
  expect(await reopened()).toMatchObject({ generation: 3, record: { linkMtu: 1450 } });
  expect(readdirSync(directory)).toEqual(["state.json"]);
});

test("an added recipient can read it, and a removed one no longer can", async () => {
  const state = await saved();
  const colleague = await become("colleague");
  await state.save({ recipients: [...state.recipients, colleague] });
  expect((await reopened()).unlocked).toBe(true);
  await state.save({ recipients: state.recipients.slice(0, 1) });
  expect((await reopened()).unlocked).toBe(false);
  await expect(state.save({ recipients: [] })).rejects.toMatchObject({ code: "state.no-recipient" });
  await expect(state.save({ recipients: ["age1typo"] })).rejects.toMatchObject({ code: "state.bad-recipient" });
});

test.each<[string, (text: string) => string]>([
  [
    "a swapped CA",
    (text) => text.replace('"etcd": {', '"@": {').replace('"root": {', '"etcd": {').replace('"@"', '"root"'),
  ],
  ["an added recipient", (text) => text.replace('"recipients": [', '"recipients": ["age1other",')],
  ["a raised generation", (text) => text.replace('"generation": 1', '"generation": 9')],
  ["cut ciphertext", (text) => text.replace(/("secrets": ".*).{8}"/, '$1"')],
])("%s is detected", async (_name, edit) => {
  writeFileSync(file, edit((await saved()).exportCopy()));
  await expect(reopened()).rejects.toMatchObject({ code: "state.tampered" });
});

test("an edit that is signed with a new MAC key has none of the cluster's secrets to give away", async () => {
  const original = JSON.parse((await saved()).exportCopy());
  const { vault, sealed } = await sealVault({}, original.recipients);
  const edited = { ...original, secrets: sealed };
  writeFileSync(file, JSON.stringify({ ...edited, mac: macOf(edited, vault.macKey) }));
  const state = await reopened();
  expect(() => state.pki?.encryptionConfig.reveal()).toThrow(/changed by something other than Bootkeel/);
});

test("a checkout with Windows line endings opens, and exports the same copy", async () => {
  const copy = (await saved()).exportCopy();
  writeFileSync(file, copy.replaceAll("\n", "\r\n"));
  expect((await reopened()).exportCopy()).toBe(copy);
});

test.each([
  ['{"version": 3}', "state.too-new"],
  ['{"version": 2}', "state.damaged"],
  ['{"version": 1}', "state.damaged"],
  ["{\n<<<<<<< HEAD\n", "state.damaged"],
  ["", "state.damaged"],
])("the file %j is refused with %s", async (text, code) => {
  await saved();
  writeFileSync(file, text);
  await expect(reopened()).rejects.toMatchObject({ code, where: file });
});

test("a broken key file is named, and not quoted", async () => {
  await saved();
  writeFileSync(join(home, "bootkeel", "identity.txt"), "AGE-SECRET-KEY-1CUTSHORT\n");
  const error = await reopened().catch((thrown: unknown) => thrown);
  expect(error).toMatchObject({ code: "state.bad-identity", cause: undefined });
  expect(String(error)).not.toContain("CUTSHORT");
});

test("a copy rebuilds a lost or stale folder, and never replaces a later or a foreign one", async () => {
  const state = await saved();
  const old = state.exportCopy();
  await state.save({ record: { ...EMPTY_RECORD, linkMtu: 1450 } });
  const elsewhere = join(home, "elsewhere");
  await StateFolder.importCopy(elsewhere, old);
  const rebuilt = await StateFolder.importCopy(elsewhere, state.exportCopy());
  expect(rebuilt.exportCopy()).toBe(state.exportCopy());
  expect(rebuilt.pki?.encryptionConfig.reveal()).toBe(pki.encryptionConfig.reveal());
  await expect(StateFolder.importCopy(elsewhere, old)).rejects.toThrow("a later state of this cluster");
  await (await StateFolder.create(join(home, "other"), "prod")).save({});
  await expect(StateFolder.importCopy(join(home, "other"), old)).rejects.toThrow("another cluster's state");
});

test("discarding removes only Bootkeel's own file", async () => {
  const state = await saved();
  writeFileSync(join(directory, "notes.txt"), "mine");
  await state.discard();
  expect(readdirSync(directory)).toEqual(["notes.txt"]);
  const alone = await StateFolder.importCopy(join(home, "alone"), state.exportCopy());
  await alone.discard();
  expect(existsSync(alone.directory)).toBe(false);
});
