import { BootkeelError } from "../base/errors.ts";
import { quote } from "../base/shell.ts";
import { etcdMachinesOf } from "../config/machine.ts";
import { runChecked } from "../host/checked.ts";
import { MACHINE_HOME } from "../plan/ledger.ts";
import { factsOf, type Observed } from "../plan/observed.ts";
import { PROGRAMS_HOME } from "../plan/scripts.ts";
import { ETCD_HEALTHCHECK_PAIR, PATHS } from "../render/paths.ts";
import type { Session } from "./session.ts";

/** Saves a snapshot of etcd on one of its machines, and says where. */
export async function saveSnapshot(
  { loaded, machines, access, task }: Session,
  observed: Observed,
  label: string,
): Promise<string> {
  const machine = etcdMachinesOf(loaded.cluster, machines).find(({ name }) => factsOf(observed, name)?.running.etcd);
  if (!machine)
    throw new BootkeelError("etcd.no-quorum", "no etcd member is running", { fix: "See `bootkeel status`." });
  const path = `${MACHINE_HOME}/snapshots/${label}.db`;
  const { cert, key } = ETCD_HEALTHCHECK_PAIR;
  const script = `set -e; umask 077; mkdir -p ${MACHINE_HOME}/snapshots
${PROGRAMS_HOME}/bin/etcdctl --endpoints https://127.0.0.1:2379 --cacert ${PATHS.etcdCa} --cert ${cert} --key ${key} snapshot save ${quote(path)}`;
  await runChecked(access.host(machine), script, "save a snapshot of etcd", { signal: task.signal });
  return `${machine.name}:${path}`;
}
