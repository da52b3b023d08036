import { Agent, WebSocket } from "undici";
import { within } from "../base/promises.ts";
import { hostPort } from "../net/address.ts";
import { tlsOver } from "../net/tls.ts";
import type { KubeEndpoint } from "./connection.ts";
import { withQuery } from "./paths.ts";

const TIMEOUT_MS = 15_000;
const [DATA, STDOUT, STATUS] = [0, 1, 3];

/** Runs a command in the only container of the pod at `podPath`, and gives its output. */
export async function execIn(endpoint: KubeEndpoint, podPath: string, command: readonly string[]): Promise<string> {
  const query = new URLSearchParams([["stdout", "true"], ...command.map((word) => ["command", word])]);
  const channels = await converse(endpoint, `${podPath}/exec?${query}`);
  const { status, message = "the stream ended early" } = JSON.parse(channels.get(STATUS)?.toString() || "{}");
  if (status !== "Success") throw new Error(message);
  return channels.get(STDOUT)?.toString() ?? "";
}

/** Sends a request to a port of the pod, and gives what comes back until the pod closes the connection. */
export async function forwardTo(
  endpoint: KubeEndpoint,
  podPath: string,
  port: number,
  request: string,
): Promise<string> {
  const channels = await converse(endpoint, withQuery(`${podPath}/portforward`, { ports: `${port}` }), request);
  // Each channel starts with the port's number. The second is for errors.
  const [data = "", error] = [DATA, DATA + 1].map((channel) => channels.get(channel)?.subarray(2).toString());
  if (data === "" && error) throw new Error(error);
  return data;
}

/** One WebSocket to its end. Each message starts with the number of its channel. */
async function converse(endpoint: KubeEndpoint, path: string, input?: string): Promise<Map<number, Buffer>> {
  const socket = tlsOver(await endpoint.dial(), endpoint, ["http/1.1"]);
  const dispatcher = new Agent({
    connect(_, connected) {
      const refused = (error: Error): void => connected(error, null);
      socket.once("error", refused).once("secureConnect", () => connected(null, socket.off("error", refused)));
    },
  });
  const channels = new Map<number, Buffer>();
  try {
    const closed = new Promise((resolve, reject) => {
      const url = `wss://${hostPort(endpoint.host, 443)}${path}`;
      const stream = new WebSocket(url, { protocols: "v4.channel.k8s.io", dispatcher });
      stream.binaryType = "arraybuffer";
      stream.onopen = () => input && stream.send(Buffer.concat([Buffer.of(DATA), Buffer.from(input)]));
      stream.onmessage = ({ data }) => {
        const [message, channel = 0] = [Buffer.from(data), Buffer.from(data)[0]];
        channels.set(channel, Buffer.concat([channels.get(channel) ?? Buffer.of(), message.subarray(1)]));
      };
      stream.onclose = () =>
        channels.size > 0 ? resolve(undefined) : reject(new Error("the API server opened no stream"));
    });
    await within(TIMEOUT_MS, closed, () => Promise.reject(new Error(`no answer within ${TIMEOUT_MS / 1000} s`)));
    return channels;
  } finally {
    socket.destroy();
    await dispatcher.destroy();
  }
}
