// A slow link to each host's sshd, run on the hosts' network. It prints `listening`, and when its standard input
// ends, how many round trips each host's connections took.
import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";

export interface DelayLine {
  readonly roundTripMs: number;
  /** Loopback ports, and the addresses that they lead to. */
  readonly links: readonly { readonly port: number; readonly address: string }[];
}

const { roundTripMs, links }: DelayLine = JSON.parse(String(process.argv[2]));
const trips = links.map(() => 0);

/**
 * Whatever a side sends may depend on all that it has been handed, so each chunk carries the length of the longest
 * chain of crossings before it. Two crossings make a round trip, and exchanges that overlap count once.
 */
function join(client: Socket, server: Socket, link: number): void {
  const heard = new Map([client, server].map((socket) => [socket, 0]));
  const carry = (from: Socket, to: Socket): void => {
    from.on("data", (chunk) => {
      const crossings = Number(heard.get(from)) + 1;
      setTimeout(() => {
        heard.set(to, crossings);
        to.write(chunk);
      }, roundTripMs / 2);
    });
    from.on("error", () => {}).on("close", () => setTimeout(() => to.end(), roundTripMs / 2));
  };
  carry(client, server);
  carry(server, client);
  client.on("close", () => {
    trips[link] = Number(trips[link]) + Math.floor(Number(heard.get(client)) / 2);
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
setTimeout(() => process.stdout.write(`${JSON.stringify(trips)}\n`, () => process.exit()), 2 * roundTripMs);
