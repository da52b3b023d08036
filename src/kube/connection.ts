import { once } from "node:events";
import { type ClientHttp2Session, connect as connectHttp2 } from "node:http2";
import { isIPv6 } from "node:net";
import type { Duplex } from "node:stream";
import { type TlsPeers, tlsOver } from "../net/tls.ts";

export interface KubeEndpoint extends TlsPeers {
  /** Opens a byte stream to an API server. Called again whenever the connection has to be replaced. */
  readonly dial: () => Promise<Duplex>;
}

const HANDSHAKE_TIMEOUT_MS = 8000;
const PING_INTERVAL_MS = 3000;
const MISSED_PINGS = 2;
/** After GOAWAY a session cannot be pinged, so its last requests get this long. */
const FAREWELL_MS = 30_000;
const RECEIVE_WINDOW_BYTES = 4 << 20;

/** One HTTP/2 session, which destroys itself once its peer stops answering pings. */
export async function openSession(endpoint: KubeEndpoint): Promise<ClientHttp2Session> {
  const { host } = endpoint;
  const socket = tlsOver(await endpoint.dial(), endpoint, ["h2"]);
  const timer = setTimeout(
    () => socket.destroy(new Error(`no TLS handshake within ${HANDSHAKE_TIMEOUT_MS / 1000} s`)),
    HANDSHAKE_TIMEOUT_MS,
  );
  try {
    await new Promise((resolve, reject) => {
      socket.once("secureConnect", resolve).on("error", reject);
      socket.once("close", () => reject(new Error("the connection closed before the TLS handshake")));
    });
  } finally {
    clearTimeout(timer);
  }

  const session = connectHttp2(`https://${isIPv6(host) ? `[${host}]` : host}`, {
    createConnection: () => socket,
    settings: { initialWindowSize: RECEIVE_WINDOW_BYTES },
  });
  // Each open request receives the same error, and reports it.
  session.on("error", () => {});
  session.once("close", () => socket.destroy());
  await once(session, "connect");
  session.setLocalWindowSize(RECEIVE_WINDOW_BYTES);
  keepAlive(session, () => socket.destroy());
  return session;
}

function keepAlive(session: ClientHttp2Session, cut: () => void): void {
  let unanswered = 0;
  const timer = setInterval(() => {
    if (session.destroyed) {
      clearInterval(timer);
      cut();
    } else if (unanswered >= MISSED_PINGS) {
      session.destroy(new Error(`no answer to pings for ${(MISSED_PINGS * PING_INTERVAL_MS) / 1000} s`));
      // A graceful end would wait for the dead peer.
      cut();
    } else if (!session.closed) {
      unanswered += 1;
      session.ping((error) => {
        if (!error) unanswered = 0;
      });
    }
  }, PING_INTERVAL_MS).unref();
  session.once("goaway", () => setTimeout(cut, FAREWELL_MS).unref());
  session.once("close", () => clearInterval(timer));
}
