import { joinPoolsOf } from "../config/boot.ts";
import type { MachineSettings } from "../config/cluster.ts";
import { poolSettings } from "../config/expand.ts";
import { etcdMachinesOf } from "../config/machine.ts";
import { osOf, usesIgnition } from "../config/os.ts";
import { platformTraits } from "../config/platforms/index.ts";
import { drainLimits } from "../kube/drain/limits.ts";
import type { KubeObject } from "../kube/objects.ts";
import { rule } from "./addons/parts.ts";
import type { RebootSettings } from "./agent-config.ts";
import { requestTimeoutMs } from "./components/etcd-timeout.ts";
import type { Context } from "./context.ts";
import { SUBJECTS } from "./leaves.ts";
import { clusterGrant, systemGrant, systemObject } from "./manifests/objects.ts";

/** In kube-system. Its holder is the one node that may be drained and rebooted. */
export const REBOOT_LEASE = "bootkeel-reboot";

/** Whether any machine may ask to reboot. A container has no OS of its own to update, so there it takes `rolling`. */
export function rollsUpdates({ cluster, machines }: Context): boolean {
  const bootsItself = !platformTraits(cluster.platform.type).sharesKernel;
  const asks = (settings: MachineSettings): boolean => {
    const os = osOf(settings);
    return os.updates === "rolling" || (os.updates === "auto" && bootsItself && usesIgnition(os));
  };
  const ofPools = joinPoolsOf(cluster).map((pool) => poolSettings(cluster, pool));
  return [...machines.map(({ settings }) => settings), ...ofPools].some(asks);
}

/** For a controller's agent. */
export function rebootSettings({ cluster, machines }: Context): RebootSettings {
  const etcdRole = etcdMachinesOf(cluster, machines)[0]?.role;
  return { drain: drainLimits(cluster.rollout), etcdRole, settleMs: requestTimeoutMs(cluster) };
}

/** What the controllers' agents need to take nodes through their reboots. */
export function osUpdateObjects(context: Context): KubeObject[] {
  if (!rollsUpdates(context)) return [];
  const agents = { kind: "User", name: SUBJECTS.nodes } as const;
  return [
    systemObject("coordination.k8s.io/v1", "Lease", REBOOT_LEASE, {}),
    ...systemGrant("bootkeel:reboots", agents, [
      rule("coordination.k8s.io", "leases", ["get", "patch"], [REBOOT_LEASE]),
    ]),
    ...clusterGrant("bootkeel:reboots", agents, [
      rule("", "pods persistentvolumes", ["list"]),
      rule("", "pods/eviction", ["create"]),
      rule("", "replicationcontrollers", ["get"]),
      rule("apps", "replicasets statefulsets", ["get"]),
    ]),
  ];
}
