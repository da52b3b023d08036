import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { connect } from "node:net";
import { KubeClient } from "../kube/client.ts";
import { splitHostPort } from "../net/address.ts";
import type { AgentConfig, AgentIdentity } from "../render/agent-config.ts";

export async function connectAs(
  identity: AgentIdentity,
  api: AgentConfig["api"],
  signal: AbortSignal,
): Promise<KubeClient> {
  const { host, port = 443 } = splitHostPort(new URL(api.server).host);
  const { renewed } = identity;
  const latest = (first: string): string => readFileSync(renewed && existsSync(renewed) ? renewed : first, "utf8");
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
      return latest(identity.cert);
    },
    get key() {
      return latest(identity.key);
    },
  });
  signal.addEventListener("abort", () => client.close());
  return client;
}
