import type { AddonSettings } from "../../config/cluster.ts";
import type { KubeObject } from "../../kube/objects.ts";
import type { BuiltinAddon } from "./addon.ts";
import { binding, READ, role, rule, subject } from "./parts.ts";

const OVERVIEW = "bootkeel:overview";

export function roles({ admins, users, viewers }: AddonSettings["roles"]): BuiltinAddon {
  const bound = (name: string, to: string, groups: readonly string[], namespace?: string): KubeObject[] => {
    const subjects = groups.map((group) => subject("Group", group));
    return groups.length > 0 ? [binding(name, { kind: "ClusterRole", name: to, namespace }, subjects)] : [];
  };
  const objects = [
    role("ClusterRole", OVERVIEW, [
      rule("", "namespaces nodes", READ),
      rule("storage.k8s.io", "storageclasses", READ),
      rule("networking.k8s.io", "ingressclasses", READ),
    ]),
    ...bound("bootkeel:admins", "cluster-admin", admins),
    // Everywhere, `edit` would reach kube-system, and so be as good as cluster-admin.
    ...bound("bootkeel:users", "edit", users, "default"),
    ...bound("bootkeel:viewers", "view", viewers),
    ...bound(OVERVIEW, OVERVIEW, [...new Set([...users, ...viewers])]),
  ];
  return { name: "roles", objects: () => objects };
}
