import { posix } from "node:path";
import { quote } from "../../base/shell.ts";
import { BOOTKEEL_VERSION } from "../../base/version.ts";
import { etcdMachinesOf } from "../../config/machine.ts";
import {
  HOOK_PENDING_PATH,
  INSTALL_MANIFEST_FUNCTIONS,
  INSTALL_MANIFEST_PATH,
  type MachineRecord,
  makeFolders,
  RECORD_PATH,
  STATE_COPY_PATH,
} from "../machine/install-manifest.ts";
import { TAKE_TURN } from "../machine/scripts.ts";
import { claimedFolders } from "../volumes/claimed-folders.ts";
import { type MachineContext, type MachineRun, runOn } from "./context.ts";

/** Writes which cluster the machine belongs to, and on a controller the state's encrypted copy. `first` runs before that. */
export async function record(context: MachineContext<MachineRun>, first = ""): Promise<void> {
  const { desired, machine } = context;
  const stateCopy = machine.role === "control-plane" && context.stateCopy;
  const machineRecord: MachineRecord = {
    version: 1,
    clusterId: desired.clusterId,
    cluster: desired.cluster.name,
    machine: machine.name,
    ...(stateCopy && { generation: stateCopy.generation, bootkeel: BOOTKEEL_VERSION }),
  };
  const script = `${TAKE_TURN}
${INSTALL_MANIFEST_FUNCTIONS}
put() { (umask 077; printf %s "$2" > "$1.new"); sync ${INSTALL_MANIFEST_PATH} "$1.new"; mv -f "$1.new" "$1"; }
if [ ! -e ${RECORD_PATH} ]; then
${first}
${claimFolders(context)}
fi
${stateCopy ? `put ${STATE_COPY_PATH} ${quote(stateCopy.text)}` : ""}
put ${RECORD_PATH} ${quote(`${JSON.stringify(machineRecord)}\n`)}`;
  await runOn(context, script, "record the cluster on it");
}

/** Each is ours to empty again only if it held nothing beforehand. */
function claimFolders({ desired, machine }: MachineContext): string {
  const runsEtcd = etcdMachinesOf(desired.cluster, desired.machines).includes(machine);
  const folders = claimedFolders(machine, runsEtcd ? desired.cluster.etcd.dataDir : undefined);
  return `own() {
  if [ ! -e "$1" ]; then note tree "$1"; return; fi
  for entry in "$1"/* "$1"/.[!.]*; do
    if [ -e "$entry" ] && [ "$entry" != "$1/lost+found" ]; then return; fi
  done
  if noted tree "$1" || noted contents "$1"; then return; fi
  note mode "$(stat -L -c %a "$1") $1"
  note contents "$1"
}
${makeFolders(folders.map((folder) => posix.dirname(folder)))}
${folders.map((folder) => `own ${quote(folder)}`).join("\n")}`;
}

export async function hook(context: MachineContext, when: "before" | "after"): Promise<void> {
  const { machine, desired } = context;
  const script = `set -e
${when === "before" ? `: > ${HOOK_PENDING_PATH}` : ""}
export BOOTKEEL_CLUSTER=${quote(desired.cluster.name)} BOOTKEEL_MACHINE=${quote(machine.name)}
(eval ${quote(machine.settings.hooks?.[when] ?? "")}) < /dev/null
${when === "after" ? `rm -f ${HOOK_PENDING_PATH}` : ""}`;
  await runOn(context, script, `run its ${when} hook`);
}
