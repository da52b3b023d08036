import { createHmac, createPrivateKey, createPublicKey, type KeyObject } from "node:crypto";
import type { Secret } from "../base/secret.ts";
import { isLost } from "./salvage.ts";
import type { Trust } from "./trust.ts";

/** All that is needed to check a join token. None of it is secret. */
export type TokenTrust = {
  /** Ed25519, as base64 of its SubjectPublicKeyInfo. */
  readonly publicKey: string;
  /** By `machine/NAME` or `pool/NAME`: tokens with a lower serial are revoked. One that is absent is 0. */
  readonly serials: Readonly<Record<string, number>>;
};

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

/** Gives `trust` itself if its public half of the token key is current. A preview needs no key. */
export function withTokenKey(trust: Trust, preview: boolean): Trust {
  const root = trust.authorities.root.current.key;
  if (trust.tokens?.root === root.digest || isLost(root)) return trust;
  const publicKey = preview
    ? "(new token key)"
    : createPublicKey(tokenSigningKey(root)).export({ format: "der", type: "spki" }).toString("base64");
  return { ...trust, tokens: { root: root.digest, publicKey, serials: trust.tokens?.serials ?? {} } };
}
