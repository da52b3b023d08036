/** Just enough of 64-bit little-endian ELF, which both architectures use, to follow what the loader does. */

const SEGMENT = { load: 1, dynamic: 2, interpreter: 3 };
const TAG = { needed: 1, strings: 5 };

interface Segment {
  readonly type: number;
  readonly offset: number;
  readonly address: number;
  readonly size: number;
}

export interface Linkage {
  readonly interpreter: string | undefined;
  readonly needed: readonly string[];
}

export function linkageOf(binary: Buffer): Linkage {
  const segments = segmentsOf(binary);
  const interpreter = segments.find(({ type }) => type === SEGMENT.interpreter);
  const dynamic = segments.find(({ type }) => type === SEGMENT.dynamic) ?? { offset: 0, size: 0 };
  const valuesOf = (tag: number): number[] =>
    Array.from({ length: Math.floor(dynamic.size / 16) }, (_, index) => dynamic.offset + index * 16)
      .filter((at) => word(binary, at) === tag)
      .map((at) => word(binary, at + 8));
  const [strings = 0] = valuesOf(TAG.strings);
  const holder = segments.find(
    ({ type, address, size }) => type === SEGMENT.load && address <= strings && strings < address + size,
  );
  const table = holder ? strings - holder.address + holder.offset : 0;
  return {
    interpreter: interpreter && textAt(binary, interpreter.offset),
    needed: valuesOf(TAG.needed).map((name) => textAt(binary, table + name)),
  };
}

/** Drops what follows the last segment, which is symbols and debugging data that the loader never maps. */
export function stripped(binary: Buffer): Buffer {
  const end = Math.max(...segmentsOf(binary).map(({ offset, size }) => offset + size));
  const kept = Buffer.from(binary.subarray(0, end));
  // The offset, count and name index of the section table, which went with the rest.
  return kept.fill(0, 0x28, 0x30).fill(0, 0x3c, 0x40);
}

function segmentsOf(binary: Buffer): Segment[] {
  if (binary.toString("latin1", 0, 6) !== "\x7fELF\x02\x01") throw new Error("not a 64-bit little-endian ELF file");
  return Array.from({ length: binary.readUInt16LE(0x38) }, (_, index) => {
    const at = word(binary, 0x20) + index * binary.readUInt16LE(0x36);
    return {
      type: binary.readUInt32LE(at),
      offset: word(binary, at + 8),
      address: word(binary, at + 16),
      size: word(binary, at + 32),
    };
  });
}

function word(binary: Buffer, at: number): number {
  return Number(binary.readBigUInt64LE(at));
}

function textAt(binary: Buffer, at: number): string {
  return binary.toString("latin1", at, binary.indexOf(0, at));
}
