import { tracked } from "../../base/events.ts";
import type { Machine } from "../../config/machine.ts";
import { resetMachine } from "../../engine/machine/reset.ts";
import type { Session } from "../session/types.ts";

/** Takes the cluster off a machine that stays, outside any plan. */
export function wipe({ loaded, state, connections, task }: Session, machine: Machine): Promise<void> {
  // Where the machines that exist keep etcd's data, whatever the file says now.
  const etcdDataDir = String(state.record.fixed?.["etcd.dataDir"] ?? loaded.cluster.etcd.dataDir);
  const step = { id: `remove:${machine.name}`, machine: machine.name, summary: "remove Kubernetes and its data" };
  return tracked(task, step, () => resetMachine(connections.host(machine), { etcdDataDir }, task));
}
