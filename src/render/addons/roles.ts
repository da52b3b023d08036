import type { Cluster } from "../../config/cluster.ts";
import type { KubeObject } from "../../kube/objects.ts";
import type { BuiltinAddon } from "./addon.ts";
import { binding, READ, role, subject } from "./parts.ts";

const OVERVIEW = "bootkeel:overview";

export function roles({ addons }: Cluster): BuiltinAddon[] {
  if (!addons.roles) return [];
  const { admins, users, viewers, ...options } = addons.roles;
  const bound = (name: string, to: string, groups: readonly string[], namespace?: string): KubeObject[] => {
    const subjects = groups.map((group) => subject("Group", group));
    return groups.length > 0 ? [binding(name, { kind: "ClusterRole", name: to, namespace }, subjects)] : [];
  };
  const objects = [
    role("ClusterRole", OVERVIEW, [
      { apiGroups: [""], resources: ["namespaces", "nodes"], verbs: READ },
      { apiGroups: ["storage.k8s.io"], resources: ["storageclasses"], verbs: READ },
      { apiGroups: ["networking.k8s.io"], resources: ["ingressclasses"], verbs: READ },
    ]),
    ...bound("bootkeel:admins", "cluster-admin", admins),
    // Everywhere, `edit` would reach kube-system, and so be as good as cluster-admin.
    ...bound("bootkeel:users", "edit", users, "default"),
    ...bound("bootkeel:viewers", "view", viewers),
    ...bound(OVERVIEW, OVERVIEW, [...new Set([...users, ...viewers])]),
  ];
  return [{ ...options, name: "roles", objects: () => objects }];
}
