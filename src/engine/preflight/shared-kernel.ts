import { platformTraits } from "../../config/platforms/index.ts";
import { type Facts, firstOf } from "./facts.ts";
import type { Expectations, Finding } from "./finding.ts";

/** What an idle machine holds. On cgroup v2, containerd takes one more for each container. */
const INSTANCES = {
  one: { "control-plane": 30, etcd: 14, worker: 14 },
  two: { "control-plane": 45, etcd: 18, worker: 18 },
} as const;
const COMPUTERS_OWN = 10;

/** The limit is for each user of a kernel, and root is one user on all of these machines and their computer. */
export function inotifyShortage(fresh: readonly Facts[], { cluster, machines }: Expectations): Finding[] {
  const [facts] = fresh;
  if (!facts || !platformTraits(cluster.platform.type).sharesKernel) return [];
  const limit = Number.parseInt(firstOf(facts, "inotify-instances"), 10);
  const held = INSTANCES[facts.sections.has("cgroup-two") ? "two" : "one"];
  const needed = machines.reduce<number>((sum, { role }) => sum + held[role], COMPUTERS_OWN);
  if (!(limit < needed)) return [];
  const setting = `fs.inotify.max_user_instances=${Math.max(1024, 2 * needed)}`;
  return [
    {
      check: "inotify",
      machine: facts.machine,
      problem: `the kernel that the machines share allows ${limit} inotify instances, and they need at least ${needed}`,
      fix: `Run \`sudo sysctl ${setting}\` on the computer that runs them, and put that setting in /etc/sysctl.d to keep it.`,
    },
  ];
}
