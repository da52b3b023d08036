import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { connect } from "node:net";
import { KubeClient } from "../kube/client.ts";
import { splitHostPort } from "../net/address.ts";
import type { AgentConfig, AgentIdentity } from "../render/agent-config.ts";

export function latestPair({ cert, key, renewed }: AgentIdentity): { cert: string; key: string } {
  const latest = (first: string): string => readFileSync(renewed && existsSync(renewed) ? renewed : first, "utf8");
  return { cert: latest(cert), key: latest(key) };
}

export async function connectAs(
  identity: AgentIdentity,
  api: AgentConfig["api"],
  signal: AbortSignal,
): Promise<KubeClient> {
  const { host, port = 443 } = splitHostPort(new URL(api.server).host);
  const client = new KubeClient({
    async dial() {
      const socket = connect({ host, port, noDelay: true });
      await once(socket, "connect");
      return socket;
    },
    host,
    ca: await readFile(api.ca, "utf8"),
    // Read for each new connection.
    get cert() {
      return latestPair(identity).cert;
    },
    get key() {
      return latestPair(identity).key;
    },
  });
  signal.addEventListener("abort", () => client.close());
  return client;
}
