import { X509Certificate } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { CA_NAMES, type CaName } from "../config/cluster.ts";
import { AUTHORITY_MARGIN_MS } from "./lifetimes.ts";
import { authorityName, type Maker, type PkiSettings } from "./maker.ts";
import type { Certificate, Pki, PkiChange } from "./pki.ts";
import { isLost } from "./recover.ts";
import { checkUserCertificate, firstCertificate, haveSameKey } from "./user-authority.ts";
import { issuerFields } from "./x509.ts";

/**
 * Gives CAs later certificates with the same name and key, so that whoever holds the earlier one still accepts all
 * that the CA issues, and no stages are needed.
 */
export function renewAuthorities(pki: Pki, maker: Maker, settings: PkiSettings): { pki: Pki; changes: PkiChange[] } {
  const authorities = { ...pki.authorities };
  const changes: PkiChange[] = [];
  for (const name of CA_NAMES.filter((each) => !pki.rotation?.keys.includes(each))) {
    const { current } = authorities[name];
    const renewed = renewalOf(name, current, maker, settings);
    if (!renewed) continue;
    authorities[name] = { current: { ...current, ...renewed } };
    changes.push({ id: `ca/${name}`, reason: `is renewed, as it ends on ${current.notAfter.slice(0, 10)}` });
  }
  return { pki: changes.length > 0 ? { ...pki, authorities } : pki, changes };
}

/** A CA of the user's own stays so after its entry has left the file. */
export function isGenerated(name: CaName, { cert }: Certificate): boolean {
  const { subject, issuer } = new X509Certificate(cert);
  return subject === `CN=${authorityName(name)}` && issuer === subject;
}

/** Whether two certificates are of one CA: clients find an issuer by its name, and check it by its key. */
function isSameAuthority(a: string, b: string): boolean {
  const [one, other] = [new X509Certificate(a), new X509Certificate(b)];
  return isDeepStrictEqual(issuerFields(one), issuerFields(other)) && haveSameKey(one, other);
}

function renewalOf(
  name: CaName,
  current: Certificate,
  maker: Maker,
  { security, values, now }: PkiSettings,
): Omit<Certificate, "key"> | undefined {
  const own = security.authorities[name];
  if (own) {
    const text = values.text(own.cert);
    if (firstCertificate(text) === current.cert) return undefined;
    const given = checkUserCertificate(name, text, now);
    return given.notAfter > current.notAfter && isSameAuthority(given.cert, current.cert) ? given : undefined;
  }
  const isDue = Date.parse(current.notAfter) - now.getTime() < AUTHORITY_MARGIN_MS;
  return isDue && !isLost(current.key) && isGenerated(name, current) ? maker.renewal(name, current) : undefined;
}
