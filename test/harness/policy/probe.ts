// Runs in a pod. It answers on its ports, tries the targets of each input line, and prints those that answer.
import { createSocket } from "node:dgram";
import { connect, createServer, isIPv6 } from "node:net";
import { createInterface } from "node:readline";

export interface Target {
  readonly cell: string;
  readonly host: string;
  readonly protocol: string;
  readonly port: number;
}

const RESEND_MS = 200;
/** The kernel remembers a UDP exchange for half a minute, and would let a second on the same port through. */
let sourcePort = 10_000;

for (const port of [80, 81]) createServer((socket) => socket.on("error", () => {})).listen(port);
const echo = createSocket("udp6").bind(80);
echo.on("message", (data, { port, address }) => echo.send(data, port, address));

/** Gives a function that ends the attempt. */
function attempt({ cell, host, protocol, port }: Target): () => void {
  if (protocol === "tcp") {
    const socket = connect({ host, port }).on("error", () => {});
    socket.on("connect", () => {
      console.log(cell);
      socket.resetAndDestroy();
    });
    return () => socket.destroy();
  }
  const socket = createSocket(isIPv6(host) ? "udp6" : "udp4").bind(sourcePort++);
  const send = (): void => socket.send("?", port, host, () => {});
  const timer = setInterval(send, RESEND_MS);
  socket.once("listening", send).once("message", () => {
    clearInterval(timer);
    console.log(cell);
  });
  return () => {
    clearInterval(timer);
    socket.close();
  };
}

let attempts: (() => void)[] = [];
createInterface({ input: process.stdin })
  .on("line", (line) => {
    for (const end of attempts) end();
    attempts = (JSON.parse(line) as Target[]).map(attempt);
    console.log("done");
  })
  .on("close", () => process.exit());
