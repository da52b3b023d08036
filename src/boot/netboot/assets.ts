import { createReadStream } from "node:fs";
import { realpath, stat } from "node:fs/promises";
import type { IncomingMessage, ServerResponse } from "node:http";
import { join, sep } from "node:path";
import { pipeline } from "node:stream/promises";

/** The file that a path under `/assets` names in `root`. Neither `..` nor a link leads out of it. */
export async function assetIn(root: string, relative: string): Promise<string | undefined> {
  try {
    const [folder, file] = await Promise.all([realpath(root), realpath(join(root, decodeURIComponent(relative)))]);
    return file.startsWith(folder + sep) && (await stat(file)).isFile() ? file : undefined;
  } catch {
    return undefined;
  }
}

/** Sends a file, or the one range of it that a resumed download asks for. */
export async function sendFile(request: IncomingMessage, response: ServerResponse, path: string): Promise<void> {
  const { size } = await stat(path);
  const [, from, to] = /^bytes=(\d+)-(\d*)$/.exec(request.headers.range ?? "") ?? [];
  const [start, end] = [Number(from ?? 0), Math.min(to ? Number(to) : size, size - 1)];
  if (from && start > end) return void response.writeHead(416, { "content-range": `bytes */${size}` }).end();
  response.writeHead(from ? 206 : 200, {
    "content-type": "application/octet-stream",
    "content-length": end - start + 1,
    "accept-ranges": "bytes",
    ...(from && { "content-range": `bytes ${start}-${end}/${size}` }),
  });
  if (request.method === "HEAD" || size === 0) return void response.end();
  // A machine that is switched off midway is no fault of the server's.
  await pipeline(createReadStream(path, { start, end, highWaterMark: 1 << 18 }), response).catch(() => {});
}
