import { createPrivateKey, type KeyObject, X509Certificate } from "node:crypto";
import { BadInput, type BootkeelError, tried } from "../base/errors.ts";
import { pem, pemPattern } from "../base/pem.ts";
import { Secret } from "../base/secret.ts";
import type { CaName } from "../config/cluster.ts";
import type { Certificate } from "./pki.ts";

/** The first certificate in `text`, as Bootkeel writes it. Parents that follow it are not to be trusted. */
export function firstCertificate(text: string): string | undefined {
  const body = pemPattern("CERTIFICATE").exec(text)?.[2];
  return body === undefined ? undefined : pem("CERTIFICATE", Buffer.from(body, "base64"));
}

/** Checks that a certificate of the user's own can serve as a CA. */
export function checkUserCertificate(name: CaName, text: string, now: Date): Omit<Certificate, "key"> {
  const certificate = tried(() => new X509Certificate(firstCertificate(text) ?? ""));
  if (!certificate)
    throw refusal(name, "is not a PEM certificate", "Give text that starts with -----BEGIN CERTIFICATE-----.");
  const [notBefore, notAfter] = [new Date(certificate.validFrom), new Date(certificate.validTo)];
  if (!certificate.ca) {
    throw refusal(name, "is not a CA", "Give a certificate with CA:TRUE and the keyCertSign usage, first in its file.");
  }
  if (notAfter <= now) throw refusal(name, `expired on ${notAfter.toISOString()}`, "Give a CA that is valid now.");
  if (notBefore > now) {
    throw refusal(name, `is not valid until ${notBefore.toISOString()}`, "Check this computer's clock.");
  }
  if (!isSupported(certificate.publicKey)) {
    throw refusal(name, "has an unsupported key", "Use RSA of 2048 bits or more, or ECDSA on P-256, P-384 or P-521.");
  }
  return { cert: pem("CERTIFICATE", certificate.raw), notAfter: notAfter.toISOString() };
}

/** Checks that `key` belongs to `cert`, and gives it as PKCS #8. */
export function checkUserKey(name: CaName, cert: string, key: Secret): Secret {
  const text = key.reveal();
  const parsed = tried(() => createPrivateKey({ key: text, passphrase: "" }));
  if (!parsed) throw refusal(name, "has a key that cannot be read", "Give a PEM private key with no passphrase.");
  if (!new X509Certificate(cert).checkPrivateKey(parsed)) {
    throw refusal(name, "does not belong to the key given with it", "Put the CA's own certificate first in its file.");
  }
  return Secret.of(parsed.export({ type: "pkcs8", format: "pem" }).toString());
}

/** Given keys of two types, Node's own `equals` leaves an error in OpenSSL that the next call throws. */
export function haveSameKey(a: X509Certificate, b: X509Certificate): boolean {
  return a.publicKey.asymmetricKeyType === b.publicKey.asymmetricKeyType && a.publicKey.equals(b.publicKey);
}

/** Refuses a CA whose certificates would also be accepted where one of `others` is meant, or the reverse. */
export function checkSeparate(name: CaName, cert: string, others: readonly (readonly [CaName, string])[]): void {
  const own = new X509Certificate(cert);
  const fix = "Give each purpose a CA of its own. They may share a parent that is not listed.";
  for (const [otherName, text] of others) {
    const other = new X509Certificate(text);
    if (haveSameKey(own, other)) throw refusal(name, `has the same key as the ${otherName} CA`, fix);
    if (own.verify(other.publicKey)) throw refusal(name, `was issued by the ${otherName} CA`, fix);
    if (other.verify(own.publicKey)) throw refusal(name, `issued the ${otherName} CA`, fix);
  }
}

function isSupported({ asymmetricKeyType: type, asymmetricKeyDetails: details }: KeyObject): boolean {
  if (type === "rsa") return (details?.modulusLength ?? 0) >= 2048;
  return type === "ec" && ["prime256v1", "secp384r1", "secp521r1"].includes(details?.namedCurve ?? "");
}

function refusal(name: CaName, problem: string, fix: string): BootkeelError {
  return new BadInput("pki.bad-authority", `the ${name} CA ${problem}`, {
    where: `security.authorities.${name}`,
    fix,
  });
}
