import { BootkeelError } from "../base/errors.ts";
import type { DeclaredMachine } from "../config/machine.ts";

/** It is for each user of a kernel, and every machine's root is the same user. */
export const INOTIFY_LIMIT = "/proc/sys/fs/inotify/max_user_instances";

/** What a computer and idle machines hold. On cgroup v2 containerd takes one for each container. */
const INSTANCES = { computer: 20, "control-plane": 45, etcd: 25, worker: 25 } as const;

/** Refuses machines that would use up the inotify instances of the kernel that they share, and so stall its computer. */
export function requireInotify(limit: string, machines: readonly Pick<DeclaredMachine, "role">[], where: string): void {
  const needed = machines.reduce<number>((sum, { role }) => sum + INSTANCES[role], INSTANCES.computer);
  if (Number(limit) >= needed) return;
  const message = `its kernel allows ${Number(limit)} inotify instances, and this cluster needs about ${needed}`;
  const setting = `fs.inotify.max_user_instances=${Math.max(8192, 2 * needed)}`;
  throw new BootkeelError("platform.inotify-limit", message, {
    where,
    fix: `Run \`sudo sysctl ${setting}\` on the computer that runs the machines, and put that setting in /etc/sysctl.d to keep it.`,
  });
}
