import { randomBytes } from "node:crypto";
import { Secret } from "../base/secret.ts";
import type { EncryptionKey, FormerProviders, Rotating } from "./pki.ts";
import { type Pki, trusted } from "./pki.ts";

export function createEncryptionKey(): EncryptionKey {
  return { name: `key-${randomBytes(4).toString("hex")}`, key: Secret.of(randomBytes(32).toString("base64")) };
}

/** The keys in what `encryptionConfigOf` wrote. */
export function encryptionKeysIn(config: Secret): Secret[] {
  const providers: Record<string, { keys?: { secret: string }[] }>[] = JSON.parse(config.reveal()).resources[0]
    .providers;
  return providers
    .flatMap((provider) => Object.values(provider))
    .flatMap(({ keys = [] }) => keys.map(({ secret }) => Secret.of(secret)));
}

/**
 * The API server writes with the first key and reads with any. secretbox is authenticated, unlike aescbc, and
 * has no limit on writes with one key, unlike aesgcm.
 */
export function encryptionConfigOf(
  { current, next, previous }: Rotating<EncryptionKey>,
  restored: readonly EncryptionKey[] = [],
  former?: FormerProviders,
): Secret {
  const keys = [current, next, previous, ...restored]
    .filter((entry) => entry !== undefined)
    .map(({ name, key }) => ({ name, secret: key.reveal() }));
  const own = { secretbox: { keys } };
  const others = former && former.use !== "none" ? JSON.parse(former.providers.reveal()) : [];
  const config = {
    apiVersion: "apiserver.config.k8s.io/v1",
    kind: "EncryptionConfiguration",
    resources: [{ resources: ["secrets"], providers: former?.use === "write" ? [...others, own] : [own, ...others] }],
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
  return { ...pki, restoredKeys, encryptionConfig: encryptionConfigOf(pki.encryption, restoredKeys, pki.former) };
}

/** Only for when every Secret has been written again. */
export function withoutBackupKeys({ restoredKeys: _, ...pki }: Pki): Pki {
  return { ...pki, encryptionConfig: encryptionConfigOf(pki.encryption, [], pki.former) };
}

export function withFormerProviders(pki: Pki, former: FormerProviders): Pki {
  return { ...pki, former, encryptionConfig: encryptionConfigOf(pki.encryption, pki.restoredKeys, former) };
}

export function withoutFormerProviders({ former: _, ...pki }: Pki): Pki {
  return { ...pki, encryptionConfig: encryptionConfigOf(pki.encryption, pki.restoredKeys) };
}
