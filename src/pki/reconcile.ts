import { BadInput } from "../base/errors.ts";
import { CA_NAMES } from "../config/cluster.ts";
import { renewAuthorities } from "./authority-renewal.ts";
import type { LeafRequest } from "./credentials.ts";
import { machineLifetimeMs, renewableLifetimeMs } from "./lifetimes.ts";
import { type Maker, type PkiSettings, previewMaker, realMaker } from "./maker.ts";
import { ADMIN_LEAF, type Leaf, type Pki, type PkiChange, trusted } from "./pki.ts";
import { isLost, lostKeyError } from "./recover.ts";
import { canonicalRequest, reasonToIssue } from "./renewal.ts";
import { checkSeparate, firstCertificate } from "./user-authority.ts";

export interface DesiredPki extends PkiSettings {
  /** The leaf `admin` always names `adminUser`, whatever its request says. */
  readonly requests: readonly LeafRequest[];
  /** Gives placeholders for what would be issued, and needs no key. The result cannot be saved. */
  readonly preview?: boolean;
}

/**
 * Brings the leaves to what is requested. It never replaces a CA's key, and returns `current` itself if nothing
 * differs.
 */
export async function reconcilePki(
  current: Pki | undefined,
  desired: DesiredPki,
): Promise<{ pki: Pki; changes: readonly PkiChange[] }> {
  const maker = desired.preview ? previewMaker(desired) : realMaker(desired);
  const renewed = current && renewAuthorities(current, maker, desired);
  if (renewed) refuseChangedAuthorities(renewed.pki, desired);
  const base = renewed?.pki ?? (await createPki(maker, desired));
  const founded = [...CA_NAMES.map((name) => `ca/${name}`), "service-account", "encryption"];
  const changes: PkiChange[] = renewed?.changes ?? founded.map((id) => ({ id, reason: "is new" }));

  const { now, security } = desired;
  const entries = desired.requests.map(async ({ id, ...asked }): Promise<[string, Leaf]> => {
    const lifetimeMs = id === ADMIN_LEAF ? renewableLifetimeMs(security) : machineLifetimeMs(security);
    const terms = { algorithm: security.keyAlgorithm, lifetimeMs };
    const request = canonicalRequest(id === ADMIN_LEAF ? { ...asked, commonName: base.adminUser } : asked);
    const signer = base.authorities[request.ca].current;
    const existing = base.leaves[id];
    const reason = existing ? reasonToIssue(existing, { request, signer, now, ...terms }) : "is new";
    if (reason) changes.push({ id, reason });
    else if (existing) return [id, existing];
    if (isLost(signer.key)) throw lostKeyError(id, request.ca);
    const certificate = await maker.leaf(signer, { id, ...request }, terms.lifetimeMs);
    return [id, { ...certificate, request, signer: signer.key.digest, issued: now.toISOString(), ...terms }];
  });
  const leaves = Object.fromEntries(await Promise.all(entries));

  for (const id of Object.keys(base.leaves)) if (!leaves[id]) changes.push({ id, reason: "is no longer needed" });
  return { pki: changes.length === 0 ? base : { ...base, leaves }, changes };
}

async function createPki(maker: Maker, { security }: PkiSettings): Promise<Pki> {
  const [authorities, signingKey] = await Promise.all([
    Promise.all(CA_NAMES.map(async (name) => [name, { current: await maker.authority(name) }] as const)),
    maker.signingKey(),
  ]);
  const own = authorities
    .filter(([name]) => security.authorities[name])
    .map(([name, { current }]) => [name, current.cert] as const);
  for (const [index, [name, cert]] of own.entries()) checkSeparate(name, cert, own.slice(0, index));
  const encryption = { current: maker.encryptionKey() };
  return {
    authorities: Object.fromEntries(authorities) as Pki["authorities"],
    leaves: {},
    serviceAccount: { current: signingKey },
    encryption,
    encryptionConfig: maker.encryptionConfig(encryption),
    adminUser: maker.adminUser(),
  };
}

function refuseChangedAuthorities(pki: Pki, { security, values }: PkiSettings): void {
  for (const name of CA_NAMES) {
    const own = security.authorities[name];
    if (!own) continue;
    const given = firstCertificate(values.text(own.cert));
    if (trusted(pki.authorities[name]).some(({ cert }) => cert === given)) continue;
    throw new BadInput("pki.ca-changed", `the ${name} CA in the file is not the one that the cluster trusts`, {
      where: `security.authorities.${name}`,
      fix: `To move the cluster to it without downtime, run \`bootkeel rotate ca ${name}\`.`,
    });
  }
}
