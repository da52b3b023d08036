import { expect, test } from "vitest";
import { desiredPki } from "../../test/harness/trust.ts";
import { encryptionKeysIn, withBackupKeys, withoutBackupKeys } from "./encryption.ts";
import { reconcilePki } from "./reconcile.ts";
import { advanceRotation, beginRotation } from "./rotation.ts";

test("a restore across a rotation takes only the backup's encryption key, and only to read with", async () => {
  const { pki: saved } = await reconcilePki(undefined, desiredPki());
  let now = await beginRotation(saved, ["kubernetes", "service-account", "encryption"], desiredPki());
  expect(withBackupKeys(now, saved)).toBe(now);
  while (now.rotation) now = advanceRotation(now);

  const restored = withBackupKeys(now, saved);
  expect([restored.authorities, restored.serviceAccount]).toEqual([now.authorities, now.serviceAccount]);
  const keys = [now, saved].map(({ encryption }) => encryption.current.key.digest);
  expect(encryptionKeysIn(restored.encryptionConfig).map(({ digest }) => digest)).toEqual(keys);
  expect(withBackupKeys(restored, saved)).toBe(restored);
  expect(withoutBackupKeys(restored).encryptionConfig.digest).toBe(now.encryptionConfig.digest);
});
