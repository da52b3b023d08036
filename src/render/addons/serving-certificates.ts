import type { BuiltinAddon } from "./addon.ts";
import { roleLeaves, roleUser } from "./agent-roles.ts";
import { SERVING } from "./names.ts";
import { grant, publishedCa, READ, rule } from "./parts.ts";

/** The CA's certificates, and the rights of the agent's role that issues from it. */
export function servingCertificates(): BuiltinAddon {
  return {
    name: "serving-certificates",
    leaves: roleLeaves("serving"),
    objects: ({ credentials }) => [
      publishedCa(SERVING.caConfigMap, credentials.authority("service-serving").bundle, {
        [SERVING.caLabel]: "true",
      }),
      ...grant("bootkeel:serving", roleUser("serving"), [
        rule("", "services", READ),
        rule("", "secrets", ["get", "create", "update"]),
        rule("", "configmaps", [...READ, "patch"]),
      ]),
    ],
  };
}
