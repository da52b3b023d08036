import { BadInput } from "../base/errors.ts";
import { CA_NAMES, type CaName } from "../config/cluster.ts";
import { encryptionConfigOf } from "./encryption.ts";
import { type PkiSettings, realMaker } from "./maker.ts";
import { type Certificate, type KeyName, type Pki, type Rotating, trusted } from "./pki.ts";
import { reconcilePki } from "./reconcile.ts";
import { isLost } from "./recover.ts";
import { checkSeparate } from "./user-authority.ts";

/** The first stage: each of `keys` gains a successor, which is trusted and not yet used. */
export async function beginRotation(pki: Pki, keys: readonly KeyName[], settings: PkiSettings): Promise<Pki> {
  const maker = realMaker(settings);
  const authorities = { ...pki.authorities };
  for (const name of CA_NAMES.filter((name) => keys.includes(name))) {
    const { current } = authorities[name];
    const next = await maker.authority(name);
    checkSuccessor(name, next, authorities);
    authorities[name] = canBridge(pki, name, settings.now) ? { current, next } : { current: next };
  }
  const { serviceAccount, encryption } = pki;
  return withEncryption(
    {
      ...pki,
      authorities,
      serviceAccount: keys.includes("service-account")
        ? { ...serviceAccount, next: await maker.signingKey() }
        : serviceAccount,
      rotation: { keys, stage: "trust-both" },
    },
    keys.includes("encryption") ? { ...encryption, next: maker.encryptionKey() } : encryption,
  );
}

/** The next stage, or the end. Only for when every machine has the present one. */
export function advanceRotation(pki: Pki): Pki {
  const { rotation, ...rest } = pki;
  switch (rotation?.stage) {
    case "trust-both":
      return { ...changeKeys(rest, useNew), rotation: { keys: rotation.keys, stage: "use-new" } };
    case "use-new":
      return { ...changeKeys(rest, dropOld), rotation: { keys: rotation.keys, stage: "drop-old" } };
    default:
      return rest;
  }
}

/** Every leaf with a new key and a whole lifetime. */
export async function renewLeaves(pki: Pki, settings: PkiSettings): Promise<Pki> {
  const requests = Object.entries(pki.leaves).map(([id, { request }]) => ({ id, ...request }));
  return (await reconcilePki({ ...pki, leaves: {} }, { ...settings, requests })).pki;
}

/** Names a new admin user. The next reconcile issues its certificate. */
export function replaceAdmin(pki: Pki, settings: PkiSettings): Pki {
  return { ...pki, adminUser: realMaker(settings).adminUser() };
}

/** Whether the old CA can keep the cluster working while its successor is being trusted. */
function canBridge({ authorities, leaves }: Pki, name: CaName, now: Date): boolean {
  const expired = ({ notAfter }: Certificate): boolean => new Date(notAfter) <= now;
  const { current } = authorities[name];
  if (expired(current)) return false;
  return !isLost(current.key) || !Object.values(leaves).some((leaf) => leaf.request.ca === name && expired(leaf));
}

function useNew<T>(key: Rotating<T>): Rotating<T> {
  return key.next ? { current: key.next, previous: key.current } : key;
}

function dropOld<T>(key: Rotating<T>): Rotating<T> {
  return key.previous ? { current: key.current } : key;
}

function changeKeys(pki: Pki, change: <T>(key: Rotating<T>) => Rotating<T>): Pki {
  const authorities = { ...pki.authorities };
  for (const name of CA_NAMES) authorities[name] = change(authorities[name]);
  const changed = { ...pki, authorities, serviceAccount: change(pki.serviceAccount) };
  return withEncryption(changed, change(pki.encryption));
}

function withEncryption(pki: Pki, encryption: Pki["encryption"]): Pki {
  if (encryption === pki.encryption) return pki;
  return { ...pki, encryption, encryptionConfig: encryptionConfigOf(encryption, pki.restoredKeys) };
}

function checkSuccessor(name: CaName, next: Certificate, authorities: Pki["authorities"]): void {
  if (next.cert === authorities[name].current.cert) {
    throw new BadInput("pki.ca-unchanged", `the file still names the ${name} CA that is in use`, {
      where: `security.authorities.${name}`,
      fix: "Put its successor there, or remove the entry to have one made.",
    });
  }
  const others = CA_NAMES.filter((other) => other !== name).flatMap((other) =>
    trusted(authorities[other]).map(({ cert }) => [other, cert] as const),
  );
  checkSeparate(name, next.cert, others);
}
