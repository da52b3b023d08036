import { BootkeelError } from "../base/errors.ts";
import { Secret } from "../base/secret.ts";
import { CA_NAMES, type CaName } from "../config/cluster.ts";
import { encryptionKeysIn } from "./encryption.ts";
import type { Leaf, Pki } from "./pki.ts";

/** Stands for the key of a CA that is still trusted and can no longer issue. */
const LOST_KEY = Secret.of("lost");

export function isLost(key: Secret): boolean {
  return key.digest === LOST_KEY.digest;
}

export function lostAuthorities(pki: Pki): CaName[] {
  return CA_NAMES.filter((name) => isLost(pki.authorities[name].current.key));
}

export function lostKeyError(leaf: string, ca: CaName): BootkeelError {
  return new BootkeelError("pki.key-lost", `${leaf} cannot be issued, because the key of the ${ca} CA is lost`, {
    fix: `Replace that CA first, with \`bootkeel rotate ca ${ca}\`.`,
  });
}

/**
 * Makes a locked PKI usable again with the secrets in `found`, which are matched by digest. A leaf whose key is
 * not among them is dropped, and a CA's key is marked as lost. Nothing that the cluster trusts changes.
 */
export function recoverPki(locked: Pki, found: readonly Secret[]): Pki {
  if (locked.rotation) throw beyondRecovery("a rotation is under way, and its new keys are only in the state");
  if (locked.former && locked.former.use !== "none") throw beyondRecovery("a takeover from kubeadm is under way");
  const byDigest = new Map(found.map((secret) => [secret.digest, secret]));
  const required = (secret: Secret, what: string): Secret => {
    const value = byDigest.get(secret.digest);
    if (!value) throw beyondRecovery(`no control-plane node that answers holds ${what}`);
    return value;
  };
  const encryptionConfig = required(locked.encryptionConfig, "the encryption key");
  for (const key of encryptionKeysIn(encryptionConfig)) byDigest.set(key.digest, key);

  const authorities = { ...locked.authorities };
  for (const name of CA_NAMES) {
    const { current } = authorities[name];
    authorities[name] = { current: { ...current, key: byDigest.get(current.key.digest) ?? LOST_KEY } };
  }
  const leaves = Object.entries(locked.leaves).flatMap(([id, leaf]): [string, Leaf][] => {
    const key = byDigest.get(leaf.key.digest);
    return key ? [[id, { ...leaf, key, signer: authorities[leaf.request.ca].current.key.digest }]] : [];
  });
  const [signing, encrypting] = [locked.serviceAccount.current, locked.encryption.current];
  return {
    ...locked,
    authorities,
    leaves: Object.fromEntries(leaves),
    serviceAccount: { current: { ...signing, key: required(signing.key, "the service-account key") } },
    encryption: { current: { ...encrypting, key: required(encrypting.key, "the encryption key") } },
    restoredKeys: locked.restoredKeys?.map(({ name, key }) => ({ name, key: required(key, "a backup's key") })),
    // No API server has them any more.
    former: undefined,
    encryptionConfig,
  };
}

function beyondRecovery(reason: string): BootkeelError {
  return new BootkeelError("state.beyond-salvage", `the secrets cannot be gathered from the machines: ${reason}`, {
    fix: "Find one of the state's keys. Until then `bootkeel kubeconfig --break-glass` still gives access.",
  });
}
