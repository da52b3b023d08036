import { randomBytes } from "node:crypto";
import { mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import { Decrypter, Encrypter, generateX25519Identity, identityToRecipient } from "age-encryption";
import { afterAll, expect, onTestFinished, test, vi } from "vitest";
import { type Backup, readBackup, writeBackup } from "./archive.ts";

const directory = await mkdtemp(join(tmpdir(), "bootkeel-archive-"));
afterAll(() => rm(directory, { recursive: true }));
const at = (name: string): string => join(directory, name);

const [owner, recovery, stranger] = [
  await generateX25519Identity(),
  await generateX25519Identity(),
  await generateX25519Identity(),
];
const recipients = await Promise.all([owner, recovery].map(identityToRecipient));
const backup: Backup = {
  cluster: "prod",
  clusterId: "0123456789abcdef",
  takenAt: "2025-01-02T03:04:05.000Z",
  state: '{"plain": "text of the state"}',
  clusterFile: "name: prod # é\n",
  lock: "",
};
const snapshot = randomBytes(300_000);
await writeFile(at("snapshot"), snapshot);
await writeBackup(at("good"), backup, at("snapshot"), recipients);
const good = await readFile(at("good"));

async function readBytes(bytes: Uint8Array): Promise<Backup> {
  await writeFile(at("other"), bytes);
  return readBackup(at("other"), [owner]);
}

/** What someone with a key could make: valid age and gzip around a changed tar. */
async function repacked(from: string, to: string): Promise<Uint8Array> {
  const decrypter = new Decrypter();
  decrypter.addIdentity(owner);
  const tar = gunzipSync(await decrypter.decrypt(good)).toString("latin1");
  const encrypter = new Encrypter();
  encrypter.addRecipient(await identityToRecipient(owner));
  return encrypter.encrypt(gzipSync(Buffer.from(tar.replace(from, to), "latin1")));
}

test("each recipient gets back exactly what went in", async () => {
  for (const identity of [owner, recovery]) {
    expect(await readBackup(at("good"), [stranger, identity], at("restored"))).toEqual(backup);
    expect((await readFile(at("restored"))).equals(snapshot)).toBe(true);
  }
});

test("nobody else can open it", async () => {
  expect(good.toString("latin1", 0, good.indexOf("\n--- ")).match(/^-> /gm)).toHaveLength(2);
  await expect(readBackup(at("good"), [stranger])).rejects.toMatchObject({ code: "backup.locked" });
  vi.stubEnv("BOOTKEEL_KEY_FILE", at("typo.key"));
  onTestFinished(() => void vi.unstubAllEnvs());
  await expect(readBackup(at("good"), [])).rejects.toMatchObject({
    code: "backup.locked",
    message: expect.stringMatching(/typo\.key does not exist$/),
  });
});

test.each<[string, Uint8Array]>([
  ["lacks its last byte", good.subarray(0, -1)],
  ["is cut in half", good.subarray(0, good.length / 2)],
  ["has one changed byte", good.with(200_000, good.readUInt8(200_000) ^ 1)],
  ["is empty", new Uint8Array()],
  ["is a bare snapshot", snapshot],
])("a file that %s is refused", async (_, bytes) => {
  await expect(readBytes(bytes)).rejects.toMatchObject({ code: "backup.damaged" });
});

test("a member that does not match the manifest is refused", async () => {
  await expect(readBytes(await repacked("name: prod", "name: test"))).rejects.toThrow(
    "cluster.yaml is missing or changed",
  );
});

test("a newer format is refused as such", async () => {
  await expect(readBytes(await repacked('"version": 1', '"version": 2'))).rejects.toMatchObject({
    code: "backup.too-new",
  });
});

test("a file that is not there is the user's mistake", async () => {
  await expect(readBackup(at("absent"), [owner])).rejects.toMatchObject({ code: "backup.unreadable", badInput: true });
});

test("a write that fails leaves nothing behind", async () => {
  await expect(writeBackup(at("failed"), backup, at("absent"), recipients)).rejects.toThrow("ENOENT");
  expect((await readdir(directory)).filter((name) => name.startsWith("failed"))).toEqual([]);
});
