import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { configDirectory } from "../base/directories.ts";
import { BadInput, type BootkeelError, ignoring } from "../base/errors.ts";
import { createFile } from "../base/files.ts";
import { keepOutOfGit } from "../base/git.ts";
import { readTextIfPresent } from "../base/text.ts";

/** The file that holds this user's age identities, one a line, as `age-keygen` writes them. */
export function identityPath(): string {
  const named = process.env.BOOTKEEL_KEY_FILE;
  return named ? resolve(named) : join(configDirectory(), "identity.txt");
}

/** A mistyped path or a disk that is not mounted must not look like the wrong key. */
export function whyNoKeyFits(): string {
  const path = identityPath();
  return existsSync(path) ? `no key in ${path} fits` : `the key file ${path} does not exist`;
}

/** None if the file does not exist. */
export async function readIdentities(path = identityPath()): Promise<string[]> {
  const text = (await readTextIfPresent(path)) ?? "";
  return text
    .split("\n")
    .map((line) => line.trim())
    .filter((line) => line.startsWith("AGE-SECRET-KEY-"));
}

/** Writes a new identity that only this user can read, and gives its recipient. Never replaces a file. */
export async function createIdentity(path: string): Promise<string> {
  const age = await import("age-encryption");
  const identity = await age.generateX25519Identity();
  const recipient = await age.identityToRecipient(identity);
  await writeIdentity(path, `# public key: ${recipient}\n${identity}\n`);
  return recipient;
}

export async function writeIdentity(path: string, text: string): Promise<void> {
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  await keepOutOfGit(path);
  await createFile(path, text, 0o600);
}

/** This user's recipient, whose identity is made on first use. */
export async function ownRecipient(): Promise<{ recipient: string; created: boolean }> {
  const path = identityPath();
  if ((await readTextIfPresent(path)) === undefined) {
    // Another run may have made it just now.
    const recipient = await createIdentity(path).catch(ignoring("EEXIST"));
    if (recipient) return { recipient, created: true };
  }
  const [recipient] = await recipientsIn();
  if (!recipient) throw badIdentityFile();
  return { recipient, created: false };
}

/** The public keys of a file's identities, by default this user's. */
export async function recipientsIn(path = identityPath()): Promise<string[]> {
  const [identities, age] = await Promise.all([readIdentities(path), import("age-encryption")]);
  try {
    return await Promise.all(identities.map((identity) => age.identityToRecipient(identity)));
  } catch {
    // The library's error may quote the key.
    throw badIdentityFile(path);
  }
}

export function badIdentityFile(where = identityPath()): BootkeelError {
  return new BadInput("state.bad-identity", "the key file holds no valid age identity", {
    where,
    fix: "It needs a whole line that starts with AGE-SECRET-KEY-, with no passphrase, as `age-keygen` writes.",
  });
}
