// A slow link to each host's sshd, run on the hosts' network. It prints `listening`, and when its standard input
// ends, what crossed it.
import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

export interface DelayLine {
  readonly roundTripMs: number;
  /** What all links together carry towards the hosts. */
  readonly bitsPerSecond?: number;
  /** Loopback ports, and the addresses that they lead to. */
  readonly links: readonly { readonly port: number; readonly address: string }[];
}

export interface Crossed {
  /** For each link. */
  readonly roundTrips: number[];
  /** Towards the hosts. */
  bytes: number;
}

/** A sender waits once the line's queue is this long, as at a router. */
const QUEUE_MS = 100;

const { roundTripMs, bitsPerSecond = Number.POSITIVE_INFINITY, links }: DelayLine = JSON.parse(String(process.argv[2]));
const crossed: Crossed = { roundTrips: links.map(() => 0), bytes: 0 };
let freeAt = 0;

/** How long until the chunk has left. */
function enqueue(client: Socket, chunk: Buffer): number {
  const now = performance.now();
  crossed.bytes += chunk.length;
  freeAt = Math.max(freeAt, now) + (8000 * chunk.length) / bitsPerSecond;
  if (freeAt - now > QUEUE_MS) {
    client.pause();
    setTimeout(() => client.resume(), freeAt - now - QUEUE_MS);
  }
  return freeAt - now;
}

/**
 * Whatever a side sends may depend on all that it has been handed, so each chunk carries the length of the longest
 * chain of crossings before it. Two crossings make a round trip, and exchanges that overlap count once.
 */
function join(client: Socket, server: Socket, link: number): void {
  const heard = new Map([client, server].map((socket) => [socket, 0]));
  const carry = (from: Socket, to: Socket): void => {
    // Timers of different lengths do not keep their order.
    let last: Promise<unknown> = Promise.resolve();
    const after = (ms: number, arrive: () => void): void => {
      last = Promise.all([last, sleep(ms + roundTripMs / 2)]).then(arrive);
    };
    from.on("data", (chunk) => {
      const crossings = Number(heard.get(from)) + 1;
      after(from === client ? enqueue(client, chunk) : 0, () => {
        heard.set(to, crossings);
        to.write(chunk);
      });
    });
    from.on("error", () => {}).on("close", () => after(0, () => to.end()));
  };
  carry(client, server);
  carry(server, client);
  client.on("close", () => {
    crossed.roundTrips[link] = Number(crossed.roundTrips[link]) + Math.floor(Number(heard.get(client)) / 2);
  });
}

for (const [index, { port, address }] of links.entries()) {
  const listener = createServer({ noDelay: true }, (client) =>
    join(client, connect({ host: address, port: 22, noDelay: true }), index),
  );
  await once(listener.listen(port, "127.0.0.1"), "listening");
}
console.log("listening");
await once(process.stdin.resume(), "end");
setTimeout(() => process.stdout.write(`${JSON.stringify(crossed)}\n`, () => process.exit()), 2 * roundTripMs);
