import type { Task } from "../../base/events.ts";
import type { Machine } from "../../config/machine.ts";
import { type ObservedApi, silentKubelets } from "../../engine/observed.ts";
import { compareVersions, endOfLifeWarning } from "../../release/table.ts";
import { refuseKubeletSkew } from "../../release/upgrades.ts";
import { removedApisInUse } from "../upgrade/path.ts";
import type { ObservedMachines, ObservedServers } from "./observe.ts";
import type { Session } from "./types.ts";

export function absenceWarnings(
  observation: ObservedMachines,
  unreachable: readonly Machine[],
  leaving: readonly Machine[],
  ownsMachines: boolean,
): string[] {
  const reason = (name: string): string | undefined => {
    const machine = observation.machines[name];
    if (!machine || machine.reachable) return undefined;
    const { code, message, evidence } = machine.error;
    return code === "ssh.host-key-changed" ? `${message} (${evidence.join(", ")})` : message;
  };
  return [
    ...unreachable.map(({ name }) => `${name} is left alone: ${reason(name)}.`),
    ...leaving
      .filter(({ name }) => !ownsMachines && reason(name))
      .map(
        ({ name }) =>
          `${name} cannot be wiped: ${reason(name)}. Its disk holds this cluster's credentials: erase it, or run \`bootkeel rotate ca\`.`,
      ),
  ];
}

/** It also refuses an upgrade that would leave a silent machine's kubelet too far behind. */
export async function upgradeWarnings(
  session: Session,
  observation: ObservedMachines & ObservedServers,
  api: ObservedApi | undefined,
): Promise<string[]> {
  const { version } = session.loaded.cluster.kubernetes;
  refuseKubeletSkew(silentKubelets({ machines: observation.machines, api }), version);
  return removedApisInUse(session, observation.serving.keys(), version);
}

/** About the oldest of `versions`. It is an event and no part of a result, which does not change with the date. */
export function warnOfEndOfLife(task: Task, versions: Iterable<string>): void {
  const [oldest] = [...versions].map((version) => version.replace(/^v/, "")).sort(compareVersions);
  const message = oldest && endOfLifeWarning(oldest, new Date());
  if (message) task.emit({ type: "warning", message });
}
