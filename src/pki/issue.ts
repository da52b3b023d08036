import { createPrivateKey, createPublicKey, generateKeyPair, X509Certificate } from "node:crypto";
import { promisify } from "node:util";
import { BootkeelError } from "../base/errors.ts";
import { pem } from "../base/pem.ts";
import { Secret } from "../base/secret.ts";
import type { KeyPair, LeafRequest } from "./credentials.ts";
import type { Certificate, KeyAlgorithm, SigningKey } from "./pki.ts";
import * as x509 from "./x509.ts";

/** Certificates start this much before they are made, so that a machine whose clock is behind accepts them. */
export const BACKDATE_MS = 3_600_000;

export interface IssueOptions {
  readonly now: Date;
  readonly lifetimeMs: number;
  readonly algorithm: KeyAlgorithm;
}

/** A new key and a certificate for it, which never outlives the signer's. */
export async function issueLeaf(
  signer: KeyPair,
  request: Omit<LeafRequest, "id" | "ca">,
  options: IssueOptions,
): Promise<Certificate> {
  const { publicKey, privateKey } = await generateKey(options.algorithm);
  return { ...certify(signer, request, publicKey, options), key: Secret.of(privateKey) };
}

/** The same for a key that someone else holds. `publicKey` is a DER SubjectPublicKeyInfo. */
export function certify(
  signer: KeyPair,
  request: Omit<LeafRequest, "id" | "ca">,
  publicKey: Buffer,
  options: IssueOptions,
): Omit<Certificate, "key"> {
  const issuer = parsedSigner(signer);
  const signerEnd = new Date(issuer.certificate.validTo);
  if (signerEnd <= options.now) {
    const subject = issuer.certificate.subject.replaceAll("\n", ", ");
    throw new BootkeelError("pki.ca-expired", `the CA ${subject} expired on ${signerEnd.toISOString()}`, {
      fix: "Replace it with `bootkeel rotate ca`.",
    });
  }
  const subject = x509.distinguishedName(request.commonName, request.organizations);
  const extensions = x509.leafExtensions(request.usages, request.names ?? [], options.algorithm === "rsa");
  return signed({ subject, publicKey, extensions }, issuer, options, signerEnd);
}

/** Self-signed, so that trusting it trusts nothing else. */
export async function createAuthority(commonName: string, options: IssueOptions): Promise<Certificate> {
  const key = Secret.of((await generateKey(options.algorithm)).privateKey);
  return { ...selfSigned(commonName, key, options), key };
}

export function selfSigned(
  commonName: string,
  secret: Secret,
  options: Omit<IssueOptions, "algorithm">,
): Omit<Certificate, "key"> {
  const key = createPrivateKey(secret.reveal());
  const publicKey = createPublicKey(key).export({ type: "spki", format: "der" });
  const name = x509.distinguishedName(commonName);
  const issuer = { name, keyId: x509.keyIdOf(publicKey), key };
  return signed({ subject: name, publicKey, extensions: x509.authorityExtensions() }, issuer, options);
}

export async function createSigningKey(algorithm: KeyAlgorithm): Promise<SigningKey> {
  const { publicKey, privateKey } = await generateKey(algorithm);
  return { publicKey: pem("PUBLIC KEY", publicKey), key: Secret.of(privateKey) };
}

function signed(
  fields: Omit<x509.CertificateFields, "notBefore" | "notAfter">,
  issuer: x509.Issuer,
  { now, lifetimeMs }: Omit<IssueOptions, "algorithm">,
  limit?: Date,
): Omit<Certificate, "key"> {
  const end = Math.min(now.getTime() + lifetimeMs, limit?.getTime() ?? Number.POSITIVE_INFINITY);
  // A certificate holds whole seconds.
  const [notBefore, notAfter] = [new Date(now.getTime() - BACKDATE_MS), new Date(end - (end % 1000))];
  return { cert: x509.signCertificate({ ...fields, notBefore, notAfter }, issuer), notAfter: notAfter.toISOString() };
}

const generate = promisify(generateKeyPair);

/** Runs on Node's thread pool, so many at once use every core. */
function generateKey(algorithm: KeyAlgorithm): Promise<{ publicKey: Buffer; privateKey: string }> {
  const publicKeyEncoding = { type: "spki", format: "der" } as const;
  const privateKeyEncoding = { type: "pkcs8", format: "pem" } as const;
  return algorithm === "rsa"
    ? generate("rsa", { modulusLength: 2048, publicKeyEncoding, privateKeyEncoding })
    : generate("ec", { namedCurve: "P-256", publicKeyEncoding, privateKeyEncoding });
}

interface Signer extends x509.Issuer {
  readonly certificate: X509Certificate;
}

// Parsing a signer costs more than issuing a leaf.
const parsedSigners = new WeakMap<KeyPair, Signer>();

function parsedSigner(signer: KeyPair): Signer {
  const known = parsedSigners.get(signer);
  if (known) return known;
  const certificate = new X509Certificate(signer.cert);
  const parsed = { ...x509.issuerFields(certificate), key: createPrivateKey(signer.key.reveal()), certificate };
  parsedSigners.set(signer, parsed);
  return parsed;
}
