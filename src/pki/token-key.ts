import { createHmac, createPrivateKey, createPublicKey, type KeyObject } from "node:crypto";
import type { Secret } from "../base/secret.ts";
import type { Pki } from "./pki.ts";
import { isLost } from "./recover.ts";

/** What PKCS #8 puts before the 32 bytes of an Ed25519 key. */
const ED25519_PREFIX = Buffer.from("302e020100300506032b657004220420", "hex");

/**
 * Derived from the root CA's key, so it is replaced with that and never leaves the operator. Ed25519 signs the same
 * text the same way, so a pool's user data is stable although no token is stored.
 */
export function tokenSigningKey(rootKey: Secret): KeyObject {
  const seed = createHmac("sha256", rootKey.reveal()).update("bootkeel join tokens 1").digest();
  return createPrivateKey({ key: Buffer.concat([ED25519_PREFIX, seed]), format: "der", type: "pkcs8" });
}

/** Gives `pki` itself if its public half of the token key is current. A preview needs no key. */
export function withTokenKey(pki: Pki, preview: boolean): Pki {
  const root = pki.authorities.root.current.key;
  if (pki.tokens?.root === root.digest || isLost(root)) return pki;
  const publicKey = preview
    ? "(new token key)"
    : createPublicKey(tokenSigningKey(root)).export({ format: "der", type: "spki" }).toString("base64");
  return { ...pki, tokens: { root: root.digest, publicKey, serials: pki.tokens?.serials ?? {} } };
}
