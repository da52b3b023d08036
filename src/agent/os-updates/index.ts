import { controllersOf, type Machine } from "../../config/machine.ts";
import { isLockedHere } from "../../engine/lock/record.ts";
import { lockRequestScript } from "../../engine/lock/scripts.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { AgentIdentity, RebootSettings } from "../../render/agent-config.ts";
import type { InventoryListener } from "../inventory.ts";
import { directConnections } from "../local-host.ts";
import { type RoleContext, reconciler } from "../reconciler.ts";
import { exec } from "../system.ts";
import type { RebootContext } from "./context.ts";
import { RebootCoordinator } from "./coordinator.ts";

const BEGIN_EVERY_MS = 20_000;
const FOLLOW_EVERY_MS = 3000;
/** A command of several rounds lets go of the lock between them, and someone may be waiting to run one. */
const QUIET_LOOKS = 2;

/** Lets nodes that have an OS update reboot, one at a time and under the cluster's lock. */
export function startReboots(
  role: RoleContext,
  client: KubeClient,
  { machine, identity, ...settings }: RebootSettings & { readonly machine: string; readonly identity: AgentIdentity },
): InventoryListener {
  const coordinator = new RebootCoordinator();
  let machines: readonly Machine[] = [];
  let quietLooks = 0;

  /** Connections are made anew each time, with the certificates as they then are. */
  async function withContext(work: (context: RebootContext) => Promise<void>): Promise<void> {
    const self = machines.find(({ name }) => name === machine);
    if (!self) return;
    // The others' health needs none of the installer's rights.
    const connections = directConnections(identity);
    const etcdMachines = machines.filter((each) => each.role === settings.etcdRole);
    const plane = { connections, controllers: controllersOf(machines), etcdMachines, answers: () => true };
    const poll: RebootContext["poll"] = (_, request) => exec(["sh"], lockRequestScript(request));
    await work({ ...role, client, settings, self, plane, poll, now: Date.now }).finally(() => connections.close());
  }
  async function begin(context: RebootContext): Promise<void> {
    quietLooks = (await isLockedHere()) ? 0 : quietLooks + 1;
    if (quietLooks >= QUIET_LOOKS) await coordinator.begin(context);
  }
  reconciler(role, () => withContext(begin), BEGIN_EVERY_MS)();
  reconciler(role, () => withContext((context) => coordinator.follow(context)), FOLLOW_EVERY_MS)();

  return (inventory) => {
    machines = inventory.machines.map(({ name, role, addresses }) => ({
      name,
      role,
      addresses,
      address: addresses[0] ?? "",
      settings: {},
    }));
  };
}
