import { type CloudComponent, componentsOf } from "../../config/cloud.ts";
import { subjectOf, type Text } from "../cloud/model.ts";
import { joined } from "../cloud/stack.ts";
import type { Site } from "./network.ts";

/** The verbs for each kind of Compute Engine resource. */
const VERBS: Readonly<Record<CloudComponent, Readonly<Record<string, string>>>> = {
  controllerManager: {
    addresses: "create createInternal delete deleteInternal get list use useInternal",
    firewalls: "create delete get update",
    forwardingRules: "create delete get list",
    healthChecks: "create delete get update useReadOnly",
    httpHealthChecks: "create delete get update useReadOnly",
    instanceGroups: "create delete get list update use",
    instances: "get list use",
    networks: "get updatePolicy use",
    regionBackendServices: "create delete get update use",
    subnetworks: "get use",
    targetPools: "addHealthCheck addInstance create delete get removeHealthCheck removeInstance use",
    globalOperations: "get",
    regionOperations: "get",
    zoneOperations: "get",
    zones: "list",
  },
  diskDriver: {
    disks: "create delete get list resize setLabels use",
    instances: "attachDisk detachDisk get",
    zoneOperations: "get",
    zones: "list",
  },
};

/** A role for each component, granted straight to its service account's tokens. No key is ever made. */
export function declareIdentities({ stack, model }: Site): Record<string, Text> {
  const { issuer, prefix, settings } = model;
  if (!issuer) return {};
  const pool = stack.resource("google_iam_workload_identity_pool", "cluster", { workload_identity_pool_id: prefix });
  const provider = stack.resource("google_iam_workload_identity_pool_provider", "cluster", {
    workload_identity_pool_id: pool.get("workload_identity_pool_id"),
    workload_identity_pool_provider_id: "cluster",
    attribute_mapping: { "google.subject": "assertion.sub" },
    oidc: { issuer_uri: issuer },
  });
  for (const component of componentsOf(settings)) {
    const role = stack.resource("google_project_iam_custom_role", component, {
      role_id: `${prefix.replaceAll("-", "_")}_${component}`,
      title: `${prefix} ${component}`,
      permissions: Object.entries(VERBS[component]).flatMap(([kind, verbs]) =>
        verbs.split(" ").map((verb) => `compute.${kind}.${verb}`),
      ),
    });
    stack.resource("google_project_iam_member", component, {
      project: settings.project,
      role: role.get("name"),
      member: joined("principal://iam.googleapis.com/", pool.get("name"), `/subject/${subjectOf(component)}`),
    });
  }
  return { audience: joined("//iam.googleapis.com/", provider.get("name")) };
}
