import { type ClientHttp2Session, type ClientHttp2Stream, constants } from "node:http2";
import { messageOf } from "../base/errors.ts";
import type { Json } from "../base/json.ts";
import { escapedForYaml } from "../base/json.ts";
import { KubeError, refusal } from "./error.ts";

export type Method = "GET" | "POST" | "PUT" | "PATCH" | "DELETE";

export interface RequestOptions {
  /** Sent as JSON. */
  readonly body?: Json;
  readonly contentType?: string;
  readonly accept?: string;
  readonly signal?: AbortSignal;
}

/** One request, and its answer piece by piece. A refusal or a lost connection is a `KubeError`. */
export async function* exchange(
  connect: () => Promise<ClientHttp2Session>,
  method: Method,
  path: string,
  options: RequestOptions,
  timeoutMs?: number,
): AsyncGenerator<string> {
  const { body, contentType = "application/json", accept = "application/json", signal } = options;
  const request = `${method} ${path.split("?")[0]}`;
  let stream: ClientHttp2Stream | undefined;
  const cancel = (): void => void stream?.destroy(new Error("cancelled"));
  signal?.addEventListener("abort", cancel);
  try {
    const session = await connect();
    signal?.throwIfAborted();
    const headers = { ":method": method, ":path": path, accept, "user-agent": "bootkeel" };
    // Node.js would send a DELETE without its body.
    stream =
      body === undefined
        ? session.request(headers)
        : session.request({ ...headers, "content-type": contentType }, { endStream: false });
    if (timeoutMs) stream.setTimeout(timeoutMs, () => stream?.destroy(new Error(`silent for ${timeoutMs / 1000} s`)));
    // The server reads an apply's body as YAML.
    stream.setEncoding("utf8").end(body === undefined ? undefined : escapedForYaml(JSON.stringify(body)));

    let status = 0;
    stream
      .on("error", () => {})
      .once("response", (answer) => {
        status = Number(answer[":status"]);
      });
    // Reading must begin before any wait: Node.js 26 takes a stream whose whole answer is already in for a broken one.
    let complaint = "";
    for await (const chunk of stream) {
      if (status < 300) yield chunk;
      else complaint += chunk;
    }
    if (status === 0) throw new Error("the connection was lost");
    if (status >= 300) throw refusal(request, status, complaint);
    if (stream.rstCode) throw new Error("the connection was lost during the answer");
  } catch (error) {
    signal?.throwIfAborted();
    if (error instanceof KubeError) throw error;
    throw new KubeError(0, `no answer from the API server to ${request}: ${messageOf(error)}`, { cause: error });
  } finally {
    signal?.removeEventListener("abort", cancel);
    stream?.close(constants.NGHTTP2_CANCEL);
  }
}
