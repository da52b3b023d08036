import { once } from "node:events";
import { createServer, type IncomingMessage, request, type Server } from "node:http";
import { type AddressInfo, connect, type Server as NetServer } from "node:net";

export async function listen(server: NetServer): Promise<number> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

/** An HTTP proxy that takes names under `.test` to loopback and refuses all others, so nothing gets out through it. */
export class LoopbackProxy {
  /** `host:port` of each request that carried the password. */
  readonly seen: string[] = [];
  readonly #server: Server = createServer();
  #port = 0;

  static async start(): Promise<LoopbackProxy> {
    const proxy = new LoopbackProxy();
    proxy.#server.on("request", (incoming, response) => {
      const url = new URL(incoming.url ?? "");
      const refusal = proxy.#refusal(incoming, url.host);
      if (refusal) return response.writeHead(refusal).end();
      const target = { host: "127.0.0.1", port: url.port, path: url.pathname + url.search, headers: incoming.headers };
      const onward = request(target, (answer) =>
        answer.pipe(response.writeHead(answer.statusCode ?? 502, answer.headers)),
      );
      return incoming.pipe(onward.on("error", () => response.destroy()));
    });
    proxy.#server.on("connect", (incoming, client) => {
      const refusal = proxy.#refusal(incoming, incoming.url ?? "");
      client.on("error", () => {});
      if (refusal) return client.end(`HTTP/1.1 ${refusal} Refused\r\n\r\n`);
      const onward = connect(Number(incoming.url?.split(":")[1]), "127.0.0.1").on("error", () => client.destroy());
      client.write("HTTP/1.1 200 OK\r\n\r\n");
      return client.pipe(onward).pipe(client);
    });
    proxy.#port = await listen(proxy.#server);
    return proxy;
  }

  url(password = "p%40ss"): string {
    return `http://operator:${password}@127.0.0.1:${this.#port}`;
  }

  /** Sends all of a program's traffic here, loopback aside. */
  get environment(): Record<string, string> {
    return { http_proxy: this.url(), https_proxy: this.url(), no_proxy: "", NO_PROXY: "" };
  }

  stop(): void {
    this.#server.close().closeAllConnections();
  }

  #refusal({ headers }: IncomingMessage, target: string): number | undefined {
    if (headers["proxy-authorization"] !== `Basic ${btoa("operator:p@ss")}`) return 407;
    this.seen.push(target);
    return /\.test:\d+$/.test(target) ? undefined : 403;
  }
}
