import { joinPoolsOf } from "../config/boot.ts";
import { poolSettings } from "../config/expand.ts";
import { osOf } from "../config/os.ts";
import type { KubeObject } from "../kube/objects.ts";
import type { Context } from "./context.ts";
import { SUBJECTS } from "./leaves.ts";
import { clusterGrant, systemGrant, systemObject } from "./objects.ts";

/** On a Node. Each holds a boot id, so neither outlasts the reboot that it is about. */
export const REBOOT_ANNOTATIONS = { wanted: "bootkeel/reboot-wanted", granted: "bootkeel/reboot-granted" } as const;
/** In kube-system. Its holder is the one node that may be drained and rebooted. */
export const REBOOT_LEASE = "bootkeel-reboot";

export function rollsUpdates({ cluster, machines }: Context): boolean {
  const ofPools = joinPoolsOf(cluster).map((pool) => poolSettings(cluster, pool));
  return [...machines.map(({ settings }) => settings), ...ofPools].some((each) => osOf(each).updates === "rolling");
}

/** What the controllers' agents need to take nodes through their reboots. */
export function osUpdateObjects(context: Context): KubeObject[] {
  if (!rollsUpdates(context)) return [];
  const agents = { kind: "User", name: SUBJECTS.nodes } as const;
  return [
    systemObject("coordination.k8s.io/v1", "Lease", REBOOT_LEASE, {}),
    ...systemGrant("bootkeel:reboots", agents, [
      {
        apiGroups: ["coordination.k8s.io"],
        resources: ["leases"],
        resourceNames: [REBOOT_LEASE],
        verbs: ["get", "patch"],
      },
    ]),
    ...clusterGrant("bootkeel:reboots", agents, [
      { apiGroups: [""], resources: ["pods"], verbs: ["list"] },
      { apiGroups: [""], resources: ["pods/eviction"], verbs: ["create"] },
    ]),
  ];
}
