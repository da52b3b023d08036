import { createHash } from "node:crypto";
import { once } from "node:events";
import { createReadStream, createWriteStream } from "node:fs";
import { stat } from "node:fs/promises";
import { Readable, Writable } from "node:stream";
import { text as readText } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { ReadableStream as NodeWebStream } from "node:stream/web";
import { createGunzip, createGzip } from "node:zlib";
import { Decrypter, Encrypter, type Identity } from "age-encryption";
import { extract, pack } from "tar-stream";
import { digestOfFile, sha256 } from "../base/digest.ts";
import { BootkeelError, hasCode, messageOf } from "../base/errors.ts";
import { viaDraft } from "../base/files.ts";
import type { UpdateSummary } from "../engine/operator/updates.ts";
import { whyNoKeyFits } from "../state/identity.ts";

// A backup is age(gzip(tar)), so `age -d | tar xz` opens it without Bootkeel.
const FORMAT = 1;
const MEMBERS = {
  manifest: "backup.json",
  state: "state.json",
  clusterFile: "cluster.yaml",
  lock: "cluster.lock",
  snapshot: "etcd.db",
} as const;

/** All of a backup but its snapshot, which may be too large for memory. */
export interface Backup {
  readonly cluster: string;
  readonly clusterId: string;
  /** ISO 8601. */
  readonly takenAt: string;
  /** The state folder's copy, its secrets encrypted once more. */
  readonly state: string;
  readonly clusterFile: string;
  readonly lock: string;
  /** The versions that the data is from, where the release operator has gone past the state's. */
  readonly updated?: UpdateSummary;
}

interface Manifest extends Pick<Backup, "cluster" | "clusterId" | "takenAt" | "updated"> {
  readonly version: number;
  /** By member. */
  readonly sha256: Readonly<Record<string, string>>;
}

/** The file appears at `path` only once it has been read back whole, which takes none of the recipients' keys. */
export async function writeBackup(
  path: string,
  backup: Backup,
  snapshotPath: string,
  recipients: readonly string[],
): Promise<void> {
  const encrypter = new Encrypter();
  for (const recipient of recipients) encrypter.addRecipient(recipient);
  let fileKey: Uint8Array | null = null;
  // This recipient adds nothing to the file. It only learns the key, for the read back.
  encrypter.addRecipient({
    wrapFileKey(key) {
      fileKey = key;
      return [];
    },
  });

  await viaDraft(path, async (draft) => {
    const tar = pack();
    const gzip = createGzip({ level: 3 });
    const encrypted = fromWeb(await encrypter.encrypt(toWeb(gzip)));
    const output = createWriteStream(draft, { mode: 0o600, flush: true });
    // Or an early failure would remove the draft before it is made.
    await once(output, "open");
    await Promise.all([
      addMembers(tar, backup, snapshotPath).catch((error: Error) => tar.destroy(error)),
      pipeline(tar, gzip),
      pipeline(encrypted, output),
    ]);
    await readBackup(draft, [{ unwrapFileKey: () => fileKey }]);
  });
}

async function addMembers(tar: ReturnType<typeof pack>, backup: Backup, snapshotPath: string): Promise<void> {
  const { cluster, clusterId, takenAt, state, clusterFile, lock, updated } = backup;
  const texts = Object.entries({ [MEMBERS.state]: state, [MEMBERS.clusterFile]: clusterFile, [MEMBERS.lock]: lock });
  const digests = texts.map(([name, text]) => [name, sha256(text)]);
  digests.push([MEMBERS.snapshot, await digestOfFile(snapshotPath)]);
  const manifest: Manifest = {
    version: FORMAT,
    cluster,
    clusterId,
    takenAt,
    updated,
    sha256: Object.fromEntries(digests),
  };

  const header = { mode: 0o600, mtime: new Date(takenAt) };
  tar.entry({ ...header, name: MEMBERS.manifest }, `${JSON.stringify(manifest, null, 2)}\n`);
  for (const [name, text] of texts) tar.entry({ ...header, name }, text);
  const { size } = await stat(snapshotPath);
  await pipeline(createReadStream(snapshotPath), tar.entry({ ...header, name: MEMBERS.snapshot, size }));
  tar.finalize();
}

/** Decrypts and checks the whole archive. The snapshot goes to `snapshotPath`, or nowhere. */
export async function readBackup(
  path: string,
  identities: readonly (string | Identity)[],
  snapshotPath?: string,
): Promise<Backup> {
  const decrypter = new Decrypter();
  for (const identity of identities) decrypter.addIdentity(identity);
  const file = createReadStream(path);
  try {
    const tar = extract();
    const decrypted = fromWeb(await decrypter.decrypt(toWeb(file)));
    const [backup] = await Promise.all([
      readMembers(tar, path, snapshotPath),
      pipeline(decrypted, createGunzip(), tar).catch(ignoreEarlyStop),
    ]);
    return backup;
  } catch (error) {
    if (error instanceof BootkeelError) throw error;
    throw (await isBareSnapshot(path)) ? bareSnapshot(path) : unreadable(path, error);
  } finally {
    file.destroy();
  }
}

async function readMembers(tar: ReturnType<typeof extract>, path: string, snapshotPath?: string): Promise<Backup> {
  let manifest: Manifest | undefined;
  const texts = new Map<string, string>();
  const digests = new Map<string, string>();
  for await (const member of tar) {
    const { name } = member.header;
    if (name === MEMBERS.snapshot) {
      digests.set(
        name,
        await copyHashing(member, snapshotPath ? createWriteStream(snapshotPath, { mode: 0o600 }) : discard()),
      );
      continue;
    }
    const text = await readText(member);
    texts.set(name, text);
    digests.set(name, sha256(text));
    if (name === MEMBERS.manifest) manifest = parseManifest(text, path);
  }
  if (!manifest) throw new Error(`it has no ${MEMBERS.manifest}`);
  const { cluster, clusterId, takenAt, updated, sha256: expected } = manifest;
  const checked = (name: string): string => {
    if (!digests.has(name) || digests.get(name) !== expected[name]) throw new Error(`${name} is missing or changed`);
    return texts.get(name) ?? "";
  };
  checked(MEMBERS.snapshot);
  return {
    cluster,
    clusterId,
    takenAt,
    state: checked(MEMBERS.state),
    clusterFile: checked(MEMBERS.clusterFile),
    lock: checked(MEMBERS.lock),
    ...(updated && { updated }),
  };
}

function parseManifest(text: string, where: string): Manifest {
  const manifest = JSON.parse(text) as Manifest;
  if (manifest.version === FORMAT) return manifest;
  if (!(manifest.version > FORMAT)) throw new Error(`its ${MEMBERS.manifest} has no version`);
  const message = `the backup has format ${manifest.version}, and this Bootkeel reads format ${FORMAT}`;
  throw new BootkeelError("backup.too-new", message, { where, fix: "Upgrade Bootkeel." });
}

/** bbolt's first page has a magic number after its header. */
async function isBareSnapshot(path: string): Promise<boolean> {
  const magic = await createReadStream(path, { start: 16, end: 19, encoding: "hex" })
    .toArray()
    .catch(() => []);
  return magic.join("") === "edda0ced";
}

function bareSnapshot(where: string): BootkeelError {
  return new BootkeelError("backup.bare-snapshot", "this is a snapshot of etcd, and not a Bootkeel backup", {
    where,
    fix: "A backup also holds the keys that the data needs. `bootkeel backup list` shows those that exist.",
    badInput: true,
  });
}

function unreadable(where: string, cause: unknown): BootkeelError {
  if (messageOf(cause).includes("no identity matched")) {
    return new BootkeelError("backup.locked", `the backup is encrypted, and ${whyNoKeyFits()}`, {
      where,
      fix: "Set BOOTKEEL_KEY_FILE to the key of someone who was a recipient of the state when the backup was made.",
    });
  }
  if (hasCode(cause, "ENOENT", "EACCES", "EISDIR", "ENOSPC")) {
    return new BootkeelError("backup.unreadable", `the backup cannot be read: ${messageOf(cause)}`, {
      where,
      cause,
      badInput: !hasCode(cause, "ENOSPC"),
    });
  }
  return new BootkeelError("backup.damaged", `this is not a whole Bootkeel backup: ${messageOf(cause)}`, {
    where,
    cause,
    fix: "Copy it again, or use another backup.",
  });
}

async function copyHashing(from: AsyncIterable<unknown>, to: Writable): Promise<string> {
  const hash = createHash("sha256");
  await pipeline(async function* () {
    for await (const chunk of from as AsyncIterable<Buffer>) {
      hash.update(chunk);
      yield chunk;
    }
  }, to);
  return hash.digest("hex");
}

/** When the reader stops at a fault, its own error says more than the broken pipe does. */
function ignoreEarlyStop(error: unknown): void {
  if (!hasCode(error, "ERR_STREAM_PREMATURE_CLOSE")) throw error;
}

const discard = (): Writable => new Writable({ write: (_chunk, _encoding, done) => done() });
const fromWeb = (stream: ReadableStream<Uint8Array>): Readable => Readable.fromWeb(stream as NodeWebStream);

/** Pulls one chunk at a time, so a large snapshot is never held in memory. */
function toWeb(stream: Readable): ReadableStream<Uint8Array> {
  return NodeWebStream.from(stream) as ReadableStream<Uint8Array>;
}
