import { BootkeelError, onFailure } from "../../base/errors.ts";
import { within } from "../../base/promises.ts";
import { quote } from "../../base/shell.ts";
import { type Machine, machineLabel } from "../../config/machine.ts";
import { type LocalVolume, listLocalVolumes } from "../../kube/volumes/local-volumes.ts";
import type { Session } from "../session/types.ts";

const PATIENCE_MS = 5000;

/** The local volumes if an API server says at once, for commands that must also work on a cluster that is down. */
export async function tryReadVolumes({ connections, state }: Session): Promise<LocalVolume[] | undefined> {
  const controllers = state.record.machines.filter(({ role }) => role === "control-plane");
  if (controllers.length === 0 || !state.pki) return [];
  const answers = controllers.map(async (controller) => listLocalVolumes(await connections.apiAt(controller)));
  return within(PATIENCE_MS, Promise.any(answers), () => undefined).catch(() => undefined);
}

/** With the API down, only a machine's disk can say whether it holds volumes. A dead machine must be let go. */
export async function refuseUnknownVolumes(session: Session, machine: Machine, fix: string): Promise<void> {
  const folders = await foldersOn(session, machine);
  if (folders.length === 0) return;
  throw new BootkeelError("volumes.unknown", "it holds volumes, and the API cannot say whose they are", {
    where: machineLabel(machine),
    evidence: folders,
    fix: `No machine was changed. ${fix}`,
  });
}

async function foldersOn({ connections, loaded, task }: Session, machine: Machine): Promise<string[]> {
  const { storage } = loaded.cluster.addons;
  if (!storage) return [];
  const listing = connections.host(machine).run(`ls -d ${quote(storage.directory)}/pvc-*`, { signal: task.signal });
  return listing.then(
    ({ stdout }) => stdout.split("\n").filter(Boolean),
    onFailure(() => []),
  );
}
