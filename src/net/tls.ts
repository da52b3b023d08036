import { isIP } from "node:net";
import type { Duplex } from "node:stream";
import { connect, type TLSSocket } from "node:tls";

export interface TlsPeers {
  /** The name or address that the server's certificate must hold. */
  readonly host: string;
  readonly ca: string;
  readonly cert: string;
  readonly key: string;
}

/** Mutual TLS over a stream that is already dialled. The stream ends with the socket, and its errors are the socket's. */
export function tlsOver(transport: Duplex, { host, ca, cert, key }: TlsPeers, ALPNProtocols?: string[]): TLSSocket {
  const servername = isIP(host) ? undefined : host;
  // A user's own CA may be an intermediate, whose parent is deliberately not trusted.
  const trust = { ca, allowPartialTrustChain: true };
  const socket = connect({ socket: transport, host, servername, ...trust, cert, key, ALPNProtocols });
  transport.on("error", (error) => socket.destroy(error));
  return socket.once("close", () => transport.destroy());
}
