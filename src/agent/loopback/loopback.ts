import { once } from "node:events";
import { connect } from "node:tls";
import { isLockedHere } from "../../engine/lock/record.ts";
import type { Inventory } from "../../render/inventory.ts";
import { PORTS } from "../../render/ports.ts";
import type { InventoryListener } from "../inventory.ts";
import { type RoleContext, reconciler } from "../reconciler.ts";
import { processesNamed } from "../system.ts";

const DAY_MS = 86_400_000;
const LOOK_EVERY_MS = 3_600_000;
const CONNECT_MS = 10_000;
/** The name under which an API server shows its loopback certificate. */
const LOOPBACK_NAME = "apiserver-loopback-client";

/**
 * An API server calls itself with a certificate that it makes when it starts and never renews. That lasts one year in
 * Kubernetes 1.32 and three from 1.33, and then no pod can be made. So the process is ended before that day, and the
 * kubelet starts it again.
 */
export function startLoopback(context: RoleContext, machine: string): InventoryListener {
  let inventory: Inventory | undefined;
  async function work(): Promise<void> {
    const end = await loopbackEnd();
    if (!inventory || end === undefined || end - Date.now() > marginMs(inventory, machine)) return;
    if (await isLockedHere()) return;
    for (const pid of await processesNamed("kube-apiserver")) {
      context.log.info(`restarting the API server, whose loopback certificate ends ${new Date(end).toISOString()}`);
      process.kill(pid, "SIGTERM");
    }
  }
  const look = reconciler(context, work, LOOK_EVERY_MS);
  return (latest) => {
    const isFirst = !inventory;
    inventory = latest;
    if (isFirst) look();
  };
}

/** API servers start within minutes of each other, so each controller takes a day of its own. */
export function marginMs({ machines }: Pick<Inventory, "machines">, machine: string): number {
  const earlier = machines.filter(({ role, name }) => role === "control-plane" && name < machine);
  return (30 + 2 * earlier.length) * DAY_MS;
}

/** Undefined while no API server answers here, since the next one makes a new certificate. */
async function loopbackEnd(): Promise<number | undefined> {
  // Nothing else can verify it, and only its date is read.
  const socket = connect({ host: "127.0.0.1", port: PORTS.api, servername: LOOPBACK_NAME, rejectUnauthorized: false });
  try {
    await once(socket, "secureConnect", { signal: AbortSignal.timeout(CONNECT_MS) });
    const certificate = socket.getPeerX509Certificate();
    return certificate?.subject.startsWith(`CN=${LOOPBACK_NAME}`) ? Date.parse(certificate.validTo) : undefined;
  } catch {
    return undefined;
  } finally {
    socket.destroy();
  }
}
