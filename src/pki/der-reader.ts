// Just enough DER to look inside a certificate or request. An X.509 library would double the agent's memory, and
// would read past what it does not know, which is exactly what an approver must notice.

export const TAG = {
  boolean: 0x01,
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
