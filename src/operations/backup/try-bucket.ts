import { BootkeelError } from "../../base/errors.ts";
import { tracked } from "../../base/events.ts";
import { bucketOf } from "../../config/cluster.ts";
import { controllersOf, type Machine } from "../../config/machine.ts";
import { lastLines } from "../../host/checked.ts";
import { PROXY_FILE } from "../../render/components/registries.ts";
import { PATHS, UNITS } from "../../render/paths.ts";
import { throwAll } from "../session/guards.ts";
import type { Session } from "../session/types.ts";

/** Has each controller's agent use the bucket as a backup would, since this computer's way there proves nothing. */
export async function tryBucket(session: Session, only: string | undefined): Promise<void> {
  const { loaded, machines, task } = session;
  if (!bucketOf(loaded.cluster)) return;
  const controllers = controllersOf(machines).filter(({ name }) => (only ?? name) === name);
  if (controllers.length === 0) return;
  await tracked(task, { id: "bucket", summary: "try the backups' bucket" }, async () => {
    const failures = await Promise.all(controllers.map((machine) => failureOn(session, machine)));
    throwAll("backup.s3-unusable", "control-plane nodes cannot use the backups' bucket", failures.flat());
  });
}

async function failureOn({ loaded, connections, task }: Session, machine: Machine): Promise<BootkeelError[]> {
  const host = connections.host(machine);
  const script = `${loaded.cluster.proxy ? `set -a; . ${PROXY_FILE}` : ""}
exec "/proc/$(systemctl show --value -p MainPID ${UNITS.agent})/exe" ${PATHS.agentCode} --try-bucket`;
  const { code, stderr } = await host.run(script, { signal: task.signal });
  if (code === 0) return [];
  const error = new BootkeelError("backup.s3-unusable", "it cannot use the backups' bucket", {
    where: host.label,
    evidence: lastLines(stderr, 3).map((line) => line.replace(/^<4>\w+: /, "")),
    fix: `All else is applied, and backups go to its disk meanwhile. See backup.s3 (${loaded.locate(["backup", "s3"])}).`,
  });
  return [error];
}
