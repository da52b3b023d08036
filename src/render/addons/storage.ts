import type { AddonSettings } from "../../config/cluster.ts";
import type { BuiltinAddon } from "./addon.ts";
import { roleLeaves, roleUser } from "./agent-roles.ts";
import { LOCAL_VOLUMES } from "./names.ts";
import { grant, localGrant, part, READ, rule } from "./parts.ts";

const NAME = "bootkeel:volumes";

/** The class, and the rights of the agent's role that provisions it. */
export function storage({ default: isDefault }: AddonSettings["storage"]): BuiltinAddon {
  const { provisioner, namespace } = LOCAL_VOLUMES;
  const user = roleUser("volumes");
  const objects = [
    part(
      "storage.k8s.io/v1",
      "StorageClass",
      "local",
      { provisioner, reclaimPolicy: "Delete", volumeBindingMode: "WaitForFirstConsumer", allowVolumeExpansion: true },
      { annotations: { "storageclass.kubernetes.io/is-default-class": String(isDefault) } },
    ),
    ...grant(NAME, user, [
      rule("", "persistentvolumeclaims", READ),
      rule("", "persistentvolumes", [...READ, "create", "patch", "delete"]),
      rule("", "persistentvolumeclaims/status", ["patch"]),
      rule("", "nodes", ["get"]),
      rule("", "events", ["create"]),
      rule("storage.k8s.io", "storageclasses", ["get"]),
    ]),
    ...localGrant(NAME, namespace, user, [rule("", "pods", [...READ, "create", "delete"])]),
  ];
  const leaves = roleLeaves("volumes");
  return { name: "storage", namespace, podSecurity: "privileged", leaves, objects: () => objects };
}
