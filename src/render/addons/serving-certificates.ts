import type { Cluster } from "../../config/cluster.ts";
import type { BuiltinAddon } from "./addon.ts";
import { roleLeaves, roleUser } from "./agent-roles.ts";
import { SERVING } from "./names.ts";
import { grant, publishedCa, READ } from "./parts.ts";

/** The CA's certificates, and the rights of the agent's role that issues from it. */
export function servingCertificates({ addons }: Cluster): BuiltinAddon[] {
  if (!addons.servingCertificates) return [];
  const { lifetime: _, ...options } = addons.servingCertificates;
  return [
    {
      ...options,
      name: "serving-certificates",
      leaves: roleLeaves("serving"),
      objects: ({ credentials }) => [
        publishedCa(SERVING.caConfigMap, credentials.authority("service-serving").bundle, {
          [SERVING.caLabel]: "true",
        }),
        ...grant("bootkeel:serving", roleUser("serving"), [
          { apiGroups: [""], resources: ["services"], verbs: READ },
          { apiGroups: [""], resources: ["secrets"], verbs: ["get", "create", "update"] },
          { apiGroups: [""], resources: ["configmaps"], verbs: [...READ, "patch"] },
        ]),
      ],
    },
  ];
}
