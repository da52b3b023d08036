/**
 * The little of DER that a certificate needs. node:crypto makes keys, signs and parses, but cannot write a
 * certificate, and the general ASN.1 libraries take over ten times as long for each.
 */

export function element(tag: number, ...contents: readonly Uint8Array[]): Buffer {
  const length = contents.reduce((sum, part) => sum + part.length, 0);
  const digits = base256(length);
  const header = length < 0x80 ? [tag, length] : [tag, 0x80 | digits.length, ...digits];
  return Buffer.concat([Buffer.from(header), ...contents]);
}

function base256(value: number): number[] {
  return value === 0 ? [] : [...base256(value >>> 8), value & 0xff];
}

export const TRUE = element(0x01, Buffer.of(0xff));
export const NULL = element(0x05);

export function sequence(...members: readonly Uint8Array[]): Buffer {
  return element(0x30, ...members);
}

export function setOfOne(member: Uint8Array): Buffer {
  return element(0x31, member);
}

/** `bytes` is the shortest two's complement form, most significant first. */
export function integer(bytes: Uint8Array): Buffer {
  return element(0x02, bytes);
}

export function bitString(bytes: Uint8Array, unusedBits = 0): Buffer {
  return element(0x03, Buffer.of(unusedBits), bytes);
}

export function octetString(bytes: Uint8Array): Buffer {
  return element(0x04, bytes);
}

export function utf8String(text: string): Buffer {
  return element(0x0c, Buffer.from(text));
}

export function objectId(dotted: string): Buffer {
  const [first = 0, second = 0, ...rest] = dotted.split(".").map(Number);
  return element(0x06, Buffer.from([first * 40 + second, ...rest].flatMap((arc) => base128(arc, 0))));
}

function base128(value: number, continues: 0 | 0x80): number[] {
  const last = (value & 0x7f) | continues;
  return value < 0x80 ? [last] : [...base128(value >>> 7, 0x80), last];
}

/** RFC 5280 wants two-digit years up to 2049 and four-digit ones after. */
export function time(date: Date): Buffer {
  const text = date.toISOString().replace(/[-:T]|\.\d+/g, "");
  return date.getUTCFullYear() < 2050 ? element(0x17, Buffer.from(text.slice(2))) : element(0x18, Buffer.from(text));
}
