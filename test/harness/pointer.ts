import type { IncomingHttpHeaders } from "node:http";
import { request } from "node:https";
import { buffer } from "node:stream/consumers";

/** What a pointer config tells Ignition. */
export interface Pointed {
  readonly url: URL;
  readonly ca: string;
  readonly token: string;
}

interface PointerText {
  readonly ignition: {
    readonly config: { readonly merge: [{ readonly source: string; readonly httpHeaders: [{ value: string }] }] };
    readonly security: { readonly tls: { readonly certificateAuthorities: [{ readonly source: string }] } };
  };
}

export function readPointer(pointer: string | object): Pointed {
  const { config, security } = ((typeof pointer === "string" ? JSON.parse(pointer) : pointer) as PointerText).ignition;
  const [{ source, httpHeaders }] = config.merge;
  const ca = atob(security.tls.certificateAuthorities[0].source.replace(/^.*,/, ""));
  return { url: new URL(source), ca, token: httpHeaders[0].value.replace("Bearer ", "") };
}

export interface Asked {
  /** Sent as it is. The default is the pointer's own. */
  readonly path?: string;
  readonly method?: string;
  readonly body?: string;
  readonly headers?: IncomingHttpHeaders;
  readonly localAddress?: string;
  /** A client certificate and its key. */
  readonly pair?: { readonly cert: string; readonly key: string };
}

export interface Answer {
  readonly status: number;
  readonly body: Buffer;
  readonly text: string;
}

/** One request on a connection of its own, as a machine makes it. An empty token sends none. */
export function ask(
  { url, ca, token }: Pointed,
  { path, method, body, headers, localAddress, pair }: Asked = {},
): Promise<Answer> {
  const options = {
    path: path ?? url.pathname + url.search,
    method: method ?? (body === undefined ? "GET" : "POST"),
    headers: { ...(token && { authorization: `Bearer ${token}` }), ...headers },
    ca,
    localAddress,
    ...pair,
    agent: false,
  };
  return new Promise((resolve, reject) => {
    request(url, options, (answer) => {
      const status = answer.statusCode ?? 0;
      buffer(answer).then((bytes) => resolve({ status, body: bytes, text: bytes.toString() }), reject);
    })
      .on("error", reject)
      .end(body);
  });
}
