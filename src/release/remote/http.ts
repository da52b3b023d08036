import { setMaxListeners } from "node:events";
import { readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { unescape as percentDecoded } from "node:querystring";
import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { createSecureContext, rootCertificates } from "node:tls";
import { Agent, type Dispatcher, ProxyAgent, request } from "undici";
import { durationMs } from "../../base/duration.ts";
import { BootkeelError, tried } from "../../base/errors.ts";
import { BOOTKEEL_VERSION } from "../../base/version.ts";
import type { Cluster } from "../../config/cluster.ts";
import type { UserValues } from "../../config/loaded.ts";
import { connectionFailure, isPassing, statusFailure } from "./failures.ts";
import { proxiesOf, proxyFor, shownUrl } from "./route.ts";

const LONGEST_STALL_MS = 30_000;
const MAX_REDIRECTS = 10;
const ATTEMPTS = 3;
const LARGEST_DOCUMENT = 4 << 20;

export interface HttpRequest {
  readonly url: string;
  readonly signal: AbortSignal;
  readonly method?: "GET" | "HEAD" | "POST" | "PUT";
  readonly headers?: Readonly<Record<string, string>>;
  /** Sent to the first origin only, never to where it redirects. Defaults to the credentials in `url`. */
  readonly authorization?: string;
  readonly body?: () => Readable | Buffer;
  /** PEM: trusted for this request besides the usual CAs. */
  readonly ca?: string;
}

export interface HttpResponse {
  readonly status: number;
  /** After redirects. */
  readonly url: URL;
  header(name: string): string | undefined;
  /** Read it, or call `discard`. */
  readonly body: AsyncIterable<Buffer>;
  discard(): void;
}

export type Http = (request: HttpRequest) => Promise<HttpResponse>;

/** This computer's way to download servers and registries: the file's proxies and CAs, and a limit on stalls. */
export function openHttp(cluster: Cluster, values: UserValues): Http {
  const proxies = proxiesOf(cluster, values, process.env);
  const stallMs = Math.min(LONGEST_STALL_MS, durationMs(cluster.rollout.patience));
  const trusted = (cluster.machineDefaults.trustedCAs ?? []).map((ca) => values.text(ca));
  const dispatchers = new Map<string, Dispatcher>();

  const exchange = async (url: URL, wanted: HttpRequest, authorization: string | undefined): Promise<HttpResponse> => {
    const { signal, method } = wanted;
    const proxy = proxyFor(url, proxies);
    const key = JSON.stringify([proxy, wanted.ca]);
    const dispatcher = dispatchers.get(key) ?? dispatcherFor(proxy, wanted.ca ? [...trusted, wanted.ca] : trusted);
    dispatchers.set(key, dispatcher);
    const fail = (error: unknown): never => {
      signal.throwIfAborted();
      throw connectionFailure(error, url, proxy, stallMs);
    };
    const { statusCode, headers, body } = await request(url.origin + url.pathname + url.search, {
      ...{ dispatcher, signal, method, body: wanted.body?.(), headersTimeout: stallMs, bodyTimeout: stallMs },
      headers: { "user-agent": `bootkeel/${BOOTKEEL_VERSION}`, ...wanted.headers, authorization },
    }).catch(fail);
    // Until the caller starts to read, an error would have no listener.
    body.on("error", () => {});
    async function* chunks(): AsyncGenerator<Buffer> {
      try {
        yield* body;
      } catch (error) {
        fail(error);
      }
    }
    return {
      status: statusCode,
      url,
      header: (name) => [headers[name]].flat()[0],
      body: chunks(),
      discard: () => void body.dump().catch(() => {}),
    };
  };

  return async (wanted) => {
    setMaxListeners(0, wanted.signal);
    const first = new URL(wanted.url);
    const authorization = wanted.authorization ?? credentialsIn(first);
    for (let url = first, hops = 0; ; hops++) {
      const response = await exchange(url, wanted, url.origin === first.origin ? authorization : undefined);
      const location = response.header("location");
      if (![301, 302, 303, 307, 308].includes(response.status) || !location) return response;
      response.discard();
      url = followed(url, location, hops);
    }
  };
}

export function basicAuthorization(user: string, password: string): string {
  return `Basic ${Buffer.from(`${user}:${password}`).toString("base64")}`;
}

export function credentialsIn({ username, password }: URL): string | undefined {
  return username ? basicAuthorization(percentDecoded(username), percentDecoded(password)) : undefined;
}

/** The address that a server sent the client on to. It may not drop TLS. */
export function followed(from: URL, location: string, hops = 0): URL {
  const to = URL.canParse(location, from.href) ? new URL(location, from) : undefined;
  if (to && ["https:", from.protocol].includes(to.protocol) && hops < MAX_REDIRECTS) return to;
  const how = hops < MAX_REDIRECTS ? "to an address that is not HTTPS" : "in a circle";
  throw new BootkeelError("release.bad-redirect", `${from.host} redirects ${how}`, {
    where: shownUrl(from),
    fix: "Check the external URL in that server's configuration.",
  });
}

function successfulBody(response: HttpResponse): HttpResponse["body"] {
  if (response.status === 200) return response.body;
  response.discard();
  throw statusFailure(response.status, response.url);
}

/** For a file whose digest is not known yet. */
export function saveFile(http: Http, url: string, path: string, signal: AbortSignal): Promise<void> {
  return retrying(signal, async () => writeFile(path, successfulBody(await http({ url, signal }))));
}

/** The body of a small answer, which must be a success. */
export async function documentOf(response: HttpResponse): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of successfulBody(response)) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > LARGEST_DOCUMENT) throw unexpectedAnswer(response.url, "a short document");
  }
  return Buffer.concat(chunks);
}

export function unexpectedAnswer(url: string | URL, expected: string): BootkeelError {
  return new BootkeelError(
    "release.bad-answer",
    `${new URL(url).host} answered with something other than ${expected}`,
    {
      where: shownUrl(url),
      fix: "Check the mirror's layout, and that no proxy or log-in page answers in its place.",
    },
  );
}

/** Tries again after passing failures. The count starts afresh whenever `progress` has grown. */
export async function retrying<T>(
  signal: AbortSignal,
  attempt: () => Promise<T>,
  progress = (): number => 0,
): Promise<T> {
  for (let failures = 0, furthest = 0; ; ) {
    try {
      return await attempt();
    } catch (error) {
      failures = progress() > furthest ? 1 : failures + 1;
      furthest = Math.max(furthest, progress());
      if (!isPassing(error) || failures >= ATTEMPTS) throw error;
      await sleep(250 * failures ** 2, undefined, { signal });
    }
  }
}

export function dispatcherFor(proxy: URL | undefined, extraCAs: readonly string[]): Dispatcher {
  // Node.js forgets these once a connection is given a list of its own. It has already warned if it cannot read them.
  const environmentCAs = tried(() => readFileSync(process.env.NODE_EXTRA_CA_CERTS ?? "", "utf8")) ?? [];
  // One context for all connections, since reading the usual CAs is slow.
  const ca = rootCertificates.concat(environmentCAs, extraCAs);
  // containerd takes an intermediate as a registry's CA, so this must too.
  const trust = { ca, allowPartialTrustChain: true };
  const tls = extraCAs.length > 0 ? { secureContext: createSecureContext(trust) } : {};
  // Node.js gives up each address of a host after 250 ms, which is less than one round trip on a slow link.
  const connect = { ...tls, autoSelectFamilyAttemptTimeout: 2500 };
  if (!proxy) return new Agent({ connect });
  // Proxies commonly allow CONNECT to port 443 only, so plain HTTP is not tunnelled.
  return new ProxyAgent({
    uri: proxy.origin,
    token: credentialsIn(proxy),
    requestTls: tls,
    proxyTls: connect,
    proxyTunnel: false,
  });
}
