import { createWriteStream } from "node:fs";
import { appendFile } from "node:fs/promises";
import { finished } from "node:stream/promises";
import { digestOfFile } from "../../base/digest.ts";
import { quote } from "../../base/shell.ts";
import type { Machine } from "../../config/machine.ts";
import { PROGRAMS_HOME } from "../../engine/machine/scripts.ts";
import { runChecked } from "../../host/checked.ts";
import type { Host } from "../../host/host.ts";
import type { Session } from "../session/types.ts";

/** Makes a snapshot of the whole database with the highest revision on these machines' disks, and says whose it is. */
export async function copyFromDisk(
  { loaded, connections, task }: Session,
  machines: readonly Machine[],
  path: string,
  note: Note,
): Promise<Machine | undefined> {
  const { dataDir } = loaded.cluster.etcd;
  const look = async (machine: Machine): Promise<{ machine: Machine; revision: number }> => {
    const script = checkedCopy(dataDir, 'echo "$status"');
    const status = await runChecked(connections.host(machine), script, "read etcd's database", { signal: task.signal });
    return { machine, revision: Number(/"revision":(\d+)/.exec(status)?.[1] ?? 0) };
  };
  const found = await Promise.all(machines.map((machine) => look(machine).catch(note(machine.name))));
  const whole = found.flatMap((each) => (each?.revision ? [each] : []));
  for (const { machine } of whole.sort((a, b) => b.revision - a.revision)) {
    const fetched = fetchDatabase(connections.host(machine), dataDir, path, task.signal);
    if (await fetched.then(() => true, note(machine.name))) return machine;
  }
  return undefined;
}

/** A snapshot is the database, followed by its digest. */
async function fetchDatabase(host: Host, dataDir: string, path: string, signal: AbortSignal): Promise<void> {
  const stdout = createWriteStream(path);
  const copied = runChecked(host, checkedCopy(dataDir, 'cat "$copy"'), "copy etcd's database", { signal, stdout });
  await copied.finally(() => finished(stdout.end()));
  await appendFile(path, await digestOfFile(path), "hex");
}

/** etcdutl checks every page, but of a copy, since a member that runs holds a lock on its own. */
function checkedCopy(dataDir: string, then: string): string {
  return `set -eu; cd ${quote(dataDir)}/member
copy=$(mktemp -p .); trap 'rm -f "$copy"' EXIT
cp snap/db "$copy"
cmp -s snap/db "$copy" || { echo 'it is being written' >&2; exit 1; }
status=$(${PROGRAMS_HOME}/bin/etcdutl snapshot status --write-out=json "$copy")
${then}`;
}

export type Note = (name: string) => (error: unknown) => undefined;
