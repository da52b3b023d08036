import { createHash, createPublicKey, type KeyObject, randomBytes, sign, type X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import { pem } from "../base/pem.ts";
import { addressBytes } from "../net/address.ts";
import * as der from "./der.ts";

export const OID = {
  commonName: der.objectId("2.5.4.3"),
  organization: der.objectId("2.5.4.10"),
  subjectKeyId: der.objectId("2.5.29.14"),
  keyUsage: der.objectId("2.5.29.15"),
  alternativeNames: der.objectId("2.5.29.17"),
  basicConstraints: der.objectId("2.5.29.19"),
  authorityKeyId: der.objectId("2.5.29.35"),
  extendedKeyUsage: der.objectId("2.5.29.37"),
  extensionRequest: der.objectId("1.2.840.113549.1.9.14"),
  server: der.objectId("1.3.6.1.5.5.7.3.1"),
  client: der.objectId("1.3.6.1.5.5.7.3.2"),
};
const ECDSA_WITH_SHA256 = der.sequence(der.objectId("1.2.840.10045.4.3.2"));
const RSA_WITH_SHA256 = der.sequence(der.objectId("1.2.840.113549.1.1.11"), der.NULL);
const KEY_USAGE = { digitalSignature: 0x80, keyEncipherment: 0x20, keyCertSign: 0x04, crlSign: 0x02 };
/** Context tags, from RFC 5280. */
export const CONTEXT = {
  version: 0xa0,
  attributes: 0xa0,
  extensions: 0xa3,
  keyId: 0x80,
  dnsName: 0x82,
  ipAddress: 0x87,
};

export interface Issuer {
  /** DER, byte for byte as in its own certificate, since that is how verifiers match it. */
  readonly name: Buffer;
  readonly keyId: Buffer | undefined;
  readonly key: KeyObject;
}

export interface CertificateFields {
  readonly subject: Buffer;
  /** A DER SubjectPublicKeyInfo. */
  readonly publicKey: Buffer;
  readonly notBefore: Date;
  readonly notAfter: Date;
  readonly extensions: readonly Buffer[];
}

/** Gives PEM. */
export function signCertificate(fields: CertificateFields, issuer: Issuer): string {
  const algorithm = issuer.key.asymmetricKeyType === "rsa" ? RSA_WITH_SHA256 : ECDSA_WITH_SHA256;
  const extensions = [...fields.extensions, extension(OID.subjectKeyId, der.octetString(keyIdOf(fields.publicKey)))];
  if (issuer.keyId)
    extensions.push(extension(OID.authorityKeyId, der.sequence(der.element(CONTEXT.keyId, issuer.keyId))));
  const body = der.sequence(
    der.element(CONTEXT.version, der.integer(Buffer.of(2))),
    // The leading 1 keeps the serial number positive and in its shortest form.
    der.integer(Buffer.concat([Buffer.of(1), randomBytes(16)])),
    algorithm,
    issuer.name,
    der.sequence(der.time(fields.notBefore), der.time(fields.notAfter)),
    fields.subject,
    fields.publicKey,
    der.element(CONTEXT.extensions, der.sequence(...extensions)),
  );
  return pem("CERTIFICATE", der.sequence(body, algorithm, der.bitString(sign("sha256", body, issuer.key))));
}

/** A PKCS #10 request for an ECDSA key, as PEM. */
export function signRequest(subject: Buffer, names: readonly string[], key: KeyObject): string {
  const desired = extension(OID.alternativeNames, der.sequence(...names.map(alternativeName)));
  const attribute = der.sequence(OID.extensionRequest, der.setOfOne(der.sequence(desired)));
  const publicKey = createPublicKey(key).export({ format: "der", type: "spki" });
  const attributes = der.element(CONTEXT.attributes, ...(names.length > 0 ? [attribute] : []));
  const body = der.sequence(der.integer(Buffer.of(0)), subject, publicKey, attributes);
  return pem("CERTIFICATE REQUEST", der.sequence(body, ECDSA_WITH_SHA256, der.bitString(sign("sha256", body, key))));
}

export function distinguishedName(commonName: string, organizations: readonly string[] = []): Buffer {
  const attribute = (type: Buffer, value: string): Buffer => der.setOfOne(der.sequence(type, der.utf8String(value)));
  return der.sequence(
    ...organizations.map((organization) => attribute(OID.organization, organization)),
    attribute(OID.commonName, commonName),
  );
}

export function authorityExtensions(): Buffer[] {
  return [
    keyUsage(KEY_USAGE.digitalSignature | KEY_USAGE.keyCertSign | KEY_USAGE.crlSign),
    extension(OID.basicConstraints, der.sequence(der.TRUE), "critical"),
  ];
}

export function leafExtensions(
  usages: readonly ("client" | "server")[],
  names: readonly string[],
  isRsa: boolean,
): Buffer[] {
  return [
    keyUsage(KEY_USAGE.digitalSignature | (isRsa ? KEY_USAGE.keyEncipherment : 0)),
    extension(OID.basicConstraints, der.sequence(), "critical"),
    extension(OID.extendedKeyUsage, der.sequence(...usages.map((usage) => OID[usage]))),
    ...(names.length > 0 ? [extension(OID.alternativeNames, der.sequence(...names.map(alternativeName)))] : []),
  ];
}

export function keyIdOf(publicKey: Buffer): Buffer {
  return createHash("sha256").update(publicKey).digest().subarray(0, 20);
}

/** What the certificates that it issues say of it. */
export function issuerFields(certificate: X509Certificate): Omit<Issuer, "key"> {
  const children = (parent: der.Element | undefined): der.Element[] => (parent ? der.elementsOf(parent.content) : []);
  const [body] = children(der.elementsOf(certificate.raw)[0]);
  const fields = children(body).filter((field) => field.tag !== CONTEXT.version);
  const [, , , , subject] = fields;
  if (!subject) throw new TypeError("a certificate has no subject");
  const [extensions] = children(fields.find((field) => field.tag === CONTEXT.extensions));
  const subjectKeyId = children(extensions)
    .map(children)
    .find(([type]) => type?.encoded.equals(OID.subjectKeyId));
  return { name: subject.encoded, keyId: children(subjectKeyId?.at(-1))[0]?.content };
}

function extension(type: Buffer, value: Buffer, critical?: "critical"): Buffer {
  return der.sequence(type, ...(critical ? [der.TRUE] : []), der.octetString(value));
}

function keyUsage(bits: number): Buffer {
  const trailingZeros = Math.log2(bits & -bits);
  return extension(OID.keyUsage, der.bitString(Buffer.of(bits), trailingZeros), "critical");
}

function alternativeName(name: string): Buffer {
  if (!isIP(name)) return der.element(CONTEXT.dnsName, Buffer.from(name));
  return der.element(CONTEXT.ipAddress, Buffer.from(addressBytes(name)));
}
