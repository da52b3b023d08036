import { createPublicKey, type KeyObject, verify } from "node:crypto";
import { sha256 } from "../base/digest.ts";
import { addressFromNumber } from "../net/address.ts";
import { type Element, expectTag, inside, onlyElement, TAG } from "./der.ts";
import { CONTEXT, OID } from "./x509.ts";

/** All that a request from a kubelet or an etcd member may hold. */
export interface CertificateRequest {
  readonly commonNames: readonly string[];
  readonly organizations: readonly string[];
  readonly dnsNames: readonly string[];
  readonly addresses: readonly string[];
  readonly publicKey: KeyObject;
  /** Whether the holder of the key signed it, with SHA-256. */
  isSigned(): boolean;
}

const MIN_RSA_BITS = 2048;
const ONE_PEM_BLOCK = /^-----BEGIN CERTIFICATE REQUEST-----\n([A-Za-z0-9+/=\n]+)-----END CERTIFICATE REQUEST-----\n?$/;

/** Reads PKCS #10, and throws if it holds anything that `CertificateRequest` has no place for. */
export function parseRequest(pem: string): CertificateRequest {
  const base64 = ONE_PEM_BLOCK.exec(pem)?.[1];
  if (!base64) throw new Error("it is not a single PEM block");
  const [info, , signature] = inside(onlyElement(Buffer.from(base64, "base64")), TAG.sequence, 3);
  const [, subject, key, attributes] = inside(info, TAG.sequence, 4);

  const fields = inside(subject, TAG.sequence)
    .flatMap((name) => inside(name, TAG.set))
    .map(subjectField);
  const names = inside(attributes, CONTEXT.attributes, 1).flatMap(requestedExtensions).flatMap(alternativeNames);
  const publicKey = createPublicKey({ key: expectTag(key, TAG.sequence).encoded, format: "der", type: "spki" });
  const signed = expectTag(info, TAG.sequence).encoded;
  const bits = expectTag(signature, TAG.bitString).content.subarray(1);
  return {
    commonNames: fields.filter(({ isName }) => isName).map(({ text }) => text),
    organizations: fields.filter(({ isName }) => !isName).map(({ text }) => text),
    dnsNames: names.filter(({ tag }) => tag === CONTEXT.dnsName).map(({ content }) => content.toString("latin1")),
    addresses: names.filter(({ tag }) => tag === CONTEXT.ipAddress).map(addressOf),
    publicKey,
    isSigned: () =>
      ["ec", "rsa"].includes(publicKey.asymmetricKeyType ?? "") && verify("sha256", signed, publicKey, bits),
  };
}

export function keyFault({ publicKey }: CertificateRequest): string | undefined {
  const bits = publicKey.asymmetricKeyDetails?.modulusLength;
  return bits !== undefined && bits < MIN_RSA_BITS ? `an RSA key of ${bits} bits is too weak` : undefined;
}

/** The requester chose this text, and it goes into a log. */
export function shown(values: readonly string[]): string {
  return (values.map((value) => JSON.stringify(value)).join(", ") || "nothing").slice(0, 300);
}

export function keyDigest(publicKey: KeyObject): string {
  return sha256(publicKey.export({ format: "der", type: "spki" }));
}

function subjectField(field: Element): { readonly isName: boolean; readonly text: string } {
  const [type, value] = inside(field, TAG.sequence, 2);
  const isName = isOid(type, OID.commonName);
  if (!isName && !isOid(type, OID.organization)) throw new Error("its subject has fields besides CN and O");
  return { isName, text: expectTag(value, TAG.utf8String, TAG.printableString).content.toString("utf8") };
}

function requestedExtensions(attribute: Element): Element[] {
  const [type, values] = inside(attribute, TAG.sequence, 2);
  if (!isOid(type, OID.extensionRequest)) throw new Error("it has an attribute that is not an extension request");
  return inside(values, TAG.set, 1).flatMap((extensions) => inside(extensions, TAG.sequence));
}

function alternativeNames(extension: Element): Element[] {
  const parts = inside(extension, TAG.sequence, 3);
  if (!isOid(parts[0], OID.alternativeNames)) throw new Error("it asks for an extension besides alternative names");
  if (parts.length === 3) expectTag(parts[1], TAG.boolean);
  const names = inside(onlyElement(expectTag(parts.at(-1), TAG.octetString).content), TAG.sequence);
  if (names.some(({ tag }) => tag !== CONTEXT.dnsName && tag !== CONTEXT.ipAddress)) {
    throw new Error("it asks for an alternative name that is neither a DNS name nor an address");
  }
  return names;
}

function isOid(element: Element | undefined, oid: Buffer): boolean {
  return expectTag(element, TAG.objectId).encoded.equals(oid);
}

function addressOf({ content }: Element): string {
  if (content.length !== 4 && content.length !== 16) throw new Error("it holds a malformed address");
  return addressFromNumber(BigInt(`0x${content.toString("hex")}`), content.length === 4 ? 4 : 6);
}
