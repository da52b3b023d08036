import { randomBytes } from "node:crypto";
import { Secret } from "../base/secret.ts";
import type { EncryptionKey, Rotating } from "./pki.ts";
import { type Pki, trusted } from "./pki.ts";

export function createEncryptionKey(): EncryptionKey {
  return { name: `key-${randomBytes(4).toString("hex")}`, key: Secret.of(randomBytes(32).toString("base64")) };
}

/** The keys in what `encryptionConfigOf` wrote. */
export function encryptionKeysIn(config: Secret): Secret[] {
  const keys: { secret: string }[] = JSON.parse(config.reveal()).resources[0].providers[0].secretbox.keys;
  return keys.map(({ secret }) => Secret.of(secret));
}

/**
 * The API server writes with the first key and reads with any. secretbox is authenticated, unlike aescbc, and
 * has no limit on writes with one key, unlike aesgcm.
 */
export function encryptionConfigOf(
  { current, next, previous }: Rotating<EncryptionKey>,
  restored: readonly EncryptionKey[] = [],
): Secret {
  const keys = [current, next, previous, ...restored]
    .filter((entry) => entry !== undefined)
    .map(({ name, key }) => ({ name, secret: key.reveal() }));
  const config = {
    apiVersion: "apiserver.config.k8s.io/v1",
    kind: "EncryptionConfiguration",
    resources: [{ resources: ["secrets"], providers: [{ secretbox: { keys } }] }],
  };
  return Secret.of(`${JSON.stringify(config, null, 2)}\n`);
}

/**
 * What a restore takes from the backup's keys: only those that open its Secrets, and only for reading. Every CA and key
 * that was rotated out since stays out. Gives `pki` itself if it has them all.
 */
export function withBackupKeys(pki: Pki, saved: Pki): Pki {
  const keysOf = (each: Pki): EncryptionKey[] => [...trusted(each.encryption), ...(each.restoredKeys ?? [])];
  const held = new Set(keysOf(pki).map(({ key }) => key.digest));
  const missing = keysOf(saved).filter(({ key }) => !held.has(key.digest));
  if (missing.length === 0) return pki;
  const restoredKeys = [...(pki.restoredKeys ?? []), ...missing];
  return { ...pki, restoredKeys, encryptionConfig: encryptionConfigOf(pki.encryption, restoredKeys) };
}

/** Only for when every Secret has been written again. */
export function withoutBackupKeys({ restoredKeys: _, ...pki }: Pki): Pki {
  return { ...pki, encryptionConfig: encryptionConfigOf(pki.encryption) };
}
