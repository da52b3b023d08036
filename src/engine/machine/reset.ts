import { BootkeelError } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { assignments } from "../../base/shell.ts";
import { BOOT_UNIT } from "../../boot/join/bootstrap-config.ts";
import { runChecked } from "../../host/checked.ts";
import type { Host } from "../../host/host.ts";
import { FIREWALL_UNIT } from "../../render/host/peers.ts";
import { NODE_UNIT } from "../../render/operator/names.ts";
import { PATHS, ROUTE_PROTOCOL, UNITS } from "../../render/paths.ts";
import { RUNNING_CHECKPOINTS_GLOB } from "../../render/self-hosting/names.ts";
import { RESTORE_STAGE } from "../volumes/claimed-folders.ts";
import { INSTALL_MANIFEST_PATH, MACHINE_HOME, ORIGINALS, RECORD_PATH, RUN_DIRECTORY } from "./install-manifest.ts";
import reset from "./reset.sh?raw";
import { tagged } from "./scripts.ts";

const NAMES = {
  ledger: INSTALL_MANIFEST_PATH,
  record: RECORD_PATH,
  units: PATHS.units,
  boot_unit: BOOT_UNIT,
  operator_unit: UNITS.operator,
  agent_unit: UNITS.agent,
  node_unit: NODE_UNIT,
  kubelet_unit: UNITS.kubelet,
  containerd_unit: UNITS.containerd,
  host_unit: UNITS.host,
  kubelet_folder: PATHS.kubelet,
  run_folder: RUN_DIRECTORY,
  manifests: PATHS.manifests,
  restore_stage: RESTORE_STAGE,
  home: MACHINE_HOME,
  route_protocol: `${ROUTE_PROTOCOL}`,
  prepare_host: PATHS.prepareHost,
  checkpoints_glob: RUNNING_CHECKPOINTS_GLOB,
  originals: ORIGINALS,
  firewall_unit: FIREWALL_UNIT,
};

/**
 * Takes off a machine exactly what its install manifest says that Bootkeel made, and puts back the files that it
 * replaced.
 */
export async function resetMachine(host: Host, options: { readonly etcdDataDir: string }, task: Task): Promise<void> {
  const script = assignments({ ...NAMES, etcd_data: options.etcdDataDir }) + reset;
  const output = await runChecked(host, script, "remove Bootkeel from it", { signal: task.signal });
  if (tagged(output, "newer").length > 0) {
    const message = `${INSTALL_MANIFEST_PATH} is in a format that this Bootkeel does not know`;
    throw new BootkeelError("reset.newer-ledger", message, {
      where: host.label,
      evidence: tagged(output, "newer"),
      fix: "Upgrade Bootkeel, and run the command again.",
    });
  }
  if (tagged(output, "lost").length > 0) {
    const message = `${INSTALL_MANIFEST_PATH} is missing or empty, so what Bootkeel made is unknown`;
    throw new BootkeelError("reset.no-ledger", message, {
      where: host.label,
      fix: `Nothing was removed. Put that file back, or reinstall the machine: it holds this cluster's credentials.`,
    });
  }
  if (tagged(output, "mounted").length > 0) {
    throw new BootkeelError("reset.still-mounted", "something is still mounted in a folder that would be deleted", {
      where: host.label,
      evidence: [...new Set(tagged(output, "mounted"))],
      fix: "Kubernetes is stopped there, and no file was deleted. Unmount these (`fuser -vm PATH` shows what uses one), and run the command again.",
    });
  }
}
