import { gzipSync } from "node:zlib";
import type { File, Resource } from "./spec.ts";

/** Below this, gzip's header takes back what it saves. */
const WORTH_COMPRESSING = 256;

export function dataUrl(content: string | Uint8Array): string {
  return `data:;base64,${Buffer.from(content).toString("base64")}`;
}

export function inlineFile(path: string, content: string | Uint8Array, mode = 0o644): File {
  return { path, mode, overwrite: true, contents: { source: dataUrl(content) } };
}

/** For what may have to fit in a cloud's user data. */
export function compactResource(content: string | Uint8Array): Resource {
  const packed = content.length > WORTH_COMPRESSING ? gzipSync(content) : content;
  return packed.length < content.length
    ? { compression: "gzip", source: dataUrl(packed) }
    : { source: dataUrl(content) };
}
