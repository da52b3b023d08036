// The little of DER that certificates and requests need. node:crypto makes keys, signs and parses, but cannot write a
// certificate. A general library takes over ten times as long for each and would double the agent's memory. It would
// also read past what it does not know, which is exactly what an approver must notice.

export const TAG = {
  boolean: 0x01,
  integer: 0x02,
  bitString: 0x03,
  octetString: 0x04,
  objectId: 0x06,
  utf8String: 0x0c,
  printableString: 0x13,
  sequence: 0x30,
  set: 0x31,
} as const;

export interface Element {
  readonly tag: number;
  readonly content: Buffer;
  /** With the tag and length. */
  readonly encoded: Buffer;
}

/** The elements that fill `bytes` exactly. */
export function elementsOf(bytes: Buffer): Element[] {
  const elements: Element[] = [];
  for (let start = 0; start < bytes.length; ) {
    const tag = bytes.readUInt8(start);
    const first = bytes.readUInt8(start + 1);
    if ((tag & 0x1f) === 0x1f || first === 0x80 || first > 0x83) throw new Error("it is not DER");
    const lengthBytes = first > 0x80 ? first - 0x80 : 0;
    const contentStart = start + 2 + lengthBytes;
    const end = contentStart + (lengthBytes > 0 ? bytes.readUIntBE(start + 2, lengthBytes) : first);
    if (end > bytes.length) throw new Error("it is cut short");
    elements.push({ tag, content: bytes.subarray(contentStart, end), encoded: bytes.subarray(start, end) });
    start = end;
  }
  return elements;
}

export function expectTag(element: Element | undefined, ...tags: readonly number[]): Element {
  if (!element || !tags.includes(element.tag)) throw new Error("it has an unexpected structure");
  return element;
}

/** The children of an element with this tag. */
export function inside(element: Element | undefined, tag: number, atMost = Infinity): Element[] {
  const children = elementsOf(expectTag(element, tag).content);
  if (children.length > atMost) throw new Error("it has more parts than expected");
  return children;
}

export function onlyElement(bytes: Buffer): Element | undefined {
  const elements = elementsOf(bytes);
  return elements.length === 1 ? elements[0] : undefined;
}

export function element(tag: number, ...contents: readonly Uint8Array[]): Buffer {
  const length = contents.reduce((sum, part) => sum + part.length, 0);
  const digits = base256(length);
  const header = length < 0x80 ? [tag, length] : [tag, 0x80 | digits.length, ...digits];
  return Buffer.concat([Buffer.from(header), ...contents]);
}

function base256(value: number): number[] {
  return value === 0 ? [] : [...base256(value >>> 8), value & 0xff];
}

export const TRUE = element(TAG.boolean, Buffer.of(0xff));
export const NULL = element(0x05);

export function sequence(...members: readonly Uint8Array[]): Buffer {
  return element(TAG.sequence, ...members);
}

export function setOfOne(member: Uint8Array): Buffer {
  return element(TAG.set, member);
}

/** `bytes` is the shortest two's complement form, most significant first. */
export function integer(bytes: Uint8Array): Buffer {
  return element(TAG.integer, bytes);
}

export function bitString(bytes: Uint8Array, unusedBits = 0): Buffer {
  return element(TAG.bitString, Buffer.of(unusedBits), bytes);
}

export function octetString(bytes: Uint8Array): Buffer {
  return element(TAG.octetString, bytes);
}

export function utf8String(text: string): Buffer {
  return element(TAG.utf8String, Buffer.from(text));
}

export function objectId(dotted: string): Buffer {
  const [first = 0, second = 0, ...rest] = dotted.split(".").map(Number);
  return element(TAG.objectId, Buffer.from([first * 40 + second, ...rest].flatMap((arc) => base128(arc, 0))));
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
