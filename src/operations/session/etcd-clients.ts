import { BadInput } from "../../base/errors.ts";
import type { Machine } from "../../config/machine.ts";
import type { ClusterRecord } from "../../state/record.ts";

function etcdAddresses(machines: readonly Machine[]): string[] {
  return machines.flatMap(({ role, address }) => (role === "etcd" ? [address] : [])).sort();
}

/** API servers hold a list of the etcd machines, and only a whole `apply` restarts them with another. */
export function etcdKnownToApi(before: ClusterRecord, machines: readonly Machine[]): readonly string[] | undefined {
  const known = before.etcdKnownToApi ?? etcdAddresses(before.machines);
  return before.installed && `${known}` !== `${etcdAddresses(machines)}` ? known : undefined;
}

/** For a run that changes one machine, and so restarts no API server. `answering` are the machines that stay and do. */
export function checkEtcdClients(
  known: readonly string[] | undefined,
  { leaving, answering }: { readonly leaving: readonly Machine[]; readonly answering: readonly Machine[] },
): string[] {
  const last = leaving.find(({ role, address }) => role === "etcd" && known?.includes(address));
  if (last && !etcdAddresses(answering).some((address) => known?.includes(address))) {
    throw new BadInput("machine.last-known", `the API servers would be left with no etcd machine that they know`, {
      where: last.name,
      fix: `Run a plain \`bootkeel apply\` first, with ${last.name} in the file as it was. Nothing was changed.`,
    });
  }
  const unknown = known ? answering.filter(({ role, address }) => role === "etcd" && !known.includes(address)) : [];
  return unknown.map(({ name }) => `The API servers and backups use ${name} only after a plain \`bootkeel apply\`.`);
}
