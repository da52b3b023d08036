import { request } from "node:http";
import { connect } from "node:tls";
import { messageOf } from "../../base/errors.ts";
import type { Machine } from "../../config/machine.ts";
import type { EtcdClient } from "../../etcd/client.ts";
import type { Host } from "../../host/host.ts";
import { KubeError } from "../../kube/client.ts";
import type { ComponentName } from "../../render/machine-config.ts";
import { PORTS } from "../../render/ports.ts";
import type { Connections } from "../run/connections.ts";
import { runtimeProblem } from "./runtime.ts";

const PROBE_TIMEOUT_MS = 5000;
export const NO_QUORUM = `it has no quorum: too few other members answer it on port ${PORTS.etcdPeer}`;

/** The port that shows a component has got far enough to be asked. */
export const LISTENS_ON: Partial<Record<ComponentName, number>> = {
  etcd: PORTS.etcdClient,
  "kube-apiserver": PORTS.api,
  "kube-controller-manager": PORTS.controllerManager,
  "kube-scheduler": PORTS.scheduler,
  kubelet: PORTS.kubeletHealth,
  balancer: PORTS.balancer,
};

/** Asks that machine's own process, never one behind a balancer. Gives what is wrong, or undefined. */
export async function probe(
  connections: Connections,
  machine: Machine,
  name: ComponentName,
): Promise<string | undefined> {
  const host = connections.host(machine);
  try {
    switch (name) {
      case "etcd":
        return await etcdProblem(await connections.etcdAt(machine));
      case "containerd":
        return await runtimeProblem(host);
      case "kube-apiserver":
        await (await connections.apiAt(machine)).text("/readyz");
        return undefined;
      case "kube-controller-manager":
        return await askHealth(host, PORTS.controllerManager, true);
      case "kube-scheduler":
        return await askHealth(host, PORTS.scheduler, true);
      case "kubelet":
        return await askHealth(host, PORTS.kubeletHealth, false);
      default:
        return undefined;
    }
  } catch (error) {
    if (!(error instanceof KubeError) || error.status === 0) return messageOf(error);
    const failing = [error.message, ...error.evidence].flatMap((line) => /\[-\](\S+)/.exec(line)?.[1] ?? []);
    return failing.length > 0 ? `it is not ready: ${failing.join(", ")}` : "it is not ready";
  }
}

/** A member that cannot be asked says so by the error of `status`. */
async function etcdProblem(etcd: EtcdClient): Promise<string | undefined> {
  if (await etcd.healthy()) return undefined;
  await etcd.status();
  return NO_QUORUM;
}

/** These serve on loopback with certificates that they make themselves. Nothing is sent that needs protecting. */
async function askHealth(host: Host, port: number, tls: boolean): Promise<string | undefined> {
  const stream = await host.dial("127.0.0.1", port);
  const socket = tls ? connect({ socket: stream, rejectUnauthorized: false }) : stream;
  try {
    return await new Promise((resolve, reject) => {
      for (const each of [stream, socket]) each.on("error", reject);
      const options = {
        path: "/healthz",
        createConnection: () => socket,
        signal: AbortSignal.timeout(PROBE_TIMEOUT_MS),
      };
      request(options, ({ statusCode }) =>
        resolve(statusCode === 200 ? undefined : `its health check answers ${statusCode}`),
      )
        .on("error", (error) => (error.name === "AbortError" ? resolve("it does not answer") : reject(error)))
        .end();
    });
  } finally {
    socket.destroy();
    stream.destroy();
  }
}
