import { BootkeelError } from "../../base/errors.ts";
import { quoteAll } from "../../base/shell.ts";
import type { Machine } from "../../config/machine.ts";
import { openMachineRecord } from "../../engine/machine/formats.ts";
import { RECORD_PATH } from "../../engine/machine/install-manifest.ts";
import { runChecked } from "../../host/checked.ts";
import type { Session } from "../session/types.ts";

/** Reads files from a machine, which must hold a cluster of this name. It needs no state folder. */
export async function readClusterFiles(
  { connections, loaded, task }: Session,
  machine: Machine,
  paths: readonly string[],
): Promise<string[]> {
  const host = connections.host(machine);
  const script = `set -e; [ -e ${RECORD_PATH} ] || exit 0
for file in ${quoteAll([RECORD_PATH, ...paths])}; do base64 < "$file"; echo %; done`;
  const output = await runChecked(host, script, "read its files", task);
  const [record, ...files] = output
    .split("%")
    .slice(0, -1)
    .map((text) => Buffer.from(text, "base64").toString());
  const cluster = record === undefined ? undefined : openMachineRecord(record, host.label).cluster;
  if (cluster === loaded.cluster.name) return files;
  const message = cluster ? `it belongs to the cluster ${cluster}` : "it holds no cluster";
  throw new BootkeelError("machine.other-cluster", message, { where: host.label });
}
