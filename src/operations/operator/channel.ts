import { createPrivateKey, generateKeyPairSync, type KeyObject } from "node:crypto";
import { copyFile, mkdir } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { BadInput, BootkeelError, hasCode, messageOf, tried } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { createFile, replaceFile, viaDraft } from "../../base/files.ts";
import { keepOutOfGit } from "../../base/git.ts";
import { readText } from "../../base/text.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import { readUserValues } from "../../config/values.ts";
import { sizeOf } from "../../release/cache.ts";
import { blobPath, FEED_FILE, type FeedEntry, publicKeyText, signFeed } from "../../release/feed/feed.ts";
import { openReleases } from "../../release/open.ts";
import { type Blob, PROGRAM_NAMES } from "../../release/release.ts";
import { imagesNeededBy } from "../../release/source.ts";
import { blobOf, cachedArtifact } from "../../render/join/artifact-cache.ts";
import type { Part } from "../../render/machine-config.ts";
import { architecturesOf } from "../bundle.ts";

export interface ChannelOptions {
  readonly out: string;
  readonly keyFile: string;
  readonly versions: readonly string[];
  /** Defaults to amd64. */
  readonly architectures?: readonly string[];
  readonly locked?: boolean;
}

export interface WrittenChannel {
  readonly directory: string;
  readonly kubernetes: readonly string[];
  readonly publicKey: string;
}

/** Makes a signing key unless the file is there, and gives its public half. */
export async function channelKey(keyFile: string): Promise<{ readonly publicKey: string; readonly made: boolean }> {
  const pem = generateKeyPairSync("ed25519").privateKey.export({ format: "pem", type: "pkcs8" });
  const made = await keepOutOfGit(keyFile)
    .then(() => createFile(keyFile, String(pem), 0o600))
    .then(
      () => true,
      (error: unknown) => {
        if (hasCode(error, "EEXIST")) return false;
        if (error instanceof BootkeelError) throw error;
        throw badKey(keyFile, `the key cannot be written: ${messageOf(error)}`);
      },
    );
  return { publicKey: publicKeyText(await readKey(keyFile)), made };
}

/** Writes the releases' programs and images, and last the feed that offers them. They are pinned in the lock file. */
export async function writeChannel(
  loaded: LoadedCluster,
  options: ChannelOptions,
  task: Task,
): Promise<WrittenChannel> {
  const architectures = architecturesOf(options.architectures);
  const key = await readKey(options.keyFile);
  const publicKey = publicKeyText(key);
  if ((loaded.cluster.operator?.channel?.publicKey ?? publicKey) !== publicKey) {
    const message = `The cluster will refuse this feed until operator.channel.publicKey is ${publicKey}.`;
    task.emit({ type: "warning", message });
  }
  const directory = resolve(options.out);
  const releases = await openReleases({ loaded, values: readUserValues(loaded), locked: options.locked ?? false });
  const parts: Part[] = [
    ...PROGRAM_NAMES.map((name) => ({ kind: "program", name }) as const),
    ...imagesNeededBy(loaded.cluster).map((name) => ({ kind: "image", name }) as const),
  ];
  const entries = new Map<string, FeedEntry>();
  for (const version of options.versions) {
    const release = await releases.resolve(version, task);
    const artifacts = releases.artifacts(release);
    const items = architectures.flatMap((arch) => parts.map((part) => cachedArtifact(release, part, arch)));
    const fetched = await Promise.all(
      items.map(async (item) => [item.id, await blobOf(artifacts, [], item, task)] as const),
    );
    for (const [, blob] of fetched) await orUnwritable(directory, store(directory, blob));
    const blobs = Object.fromEntries(fetched.map(([id, { sha256, size }]) => [id, { sha256, size }]));
    entries.set(release.kubernetes, { release, blobs });
  }
  await releases.save();
  const feed = { written: new Date().toISOString(), lock: releases.lockText(), entries: [...entries.values()] };
  await orUnwritable(directory, replaceFile(join(directory, FEED_FILE), signFeed(feed, key)));
  return { directory, kubernetes: [...entries.keys()], publicKey };
}

async function store(directory: string, blob: Blob): Promise<void> {
  const path = join(directory, blobPath(blob.sha256));
  if ((await sizeOf(path)) === blob.size) return;
  await mkdir(dirname(path), { recursive: true });
  await viaDraft(path, (draft) => copyFile(blob.path, draft));
}

function orUnwritable(where: string, writing: Promise<void>): Promise<void> {
  return writing.catch((error: unknown) => {
    throw new BootkeelError("channel.unwritable", `the channel cannot be written: ${messageOf(error)}`, {
      where,
      fix: "Give --out a folder that you may write to, with 1 GiB to spare for each version and architecture.",
    });
  });
}

async function readKey(keyFile: string): Promise<KeyObject> {
  const text = await readText(keyFile).catch((error: unknown) => {
    throw badKey(keyFile, `the key cannot be read: ${messageOf(error)}`);
  });
  const key = tried(() => createPrivateKey(text));
  if (key?.asymmetricKeyType === "ed25519") return key;
  throw badKey(keyFile, "it is not an Ed25519 private key as PEM with no passphrase");
}

function badKey(where: string, message: string): BootkeelError {
  const fix = "Check the path, or make a key in a new file with `bootkeel channel key FILE`.";
  return new BadInput("channel.bad-key", message, { where, fix });
}
