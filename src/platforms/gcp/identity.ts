import { type CloudComponent, componentsOf } from "../../config/cloud.ts";
import { subjectOf, type Text } from "../cloud/model.ts";
import { expression, joined, type Resource } from "../cloud/stack.ts";
import type { Site } from "./network.ts";

/** The verbs for each kind of Compute Engine resource. */
const VERBS: { readonly [Component in CloudComponent]?: Readonly<Record<string, string>> } = {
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
export function declareIdentities({ stack, model, puller }: Site): Record<string, Text> {
  const { issuer, prefix, settings } = model;
  if (!issuer) return {};
  // A deleted pool or role keeps its ID for a month, and a restore has the same prefix.
  const suffix = expression(`substr(${stack.resource("terraform_data", "identities", {}).address}.id, 0, 6)`);
  const pool = stack.resource("google_iam_workload_identity_pool", "cluster", {
    // Google keeps those that start with `gcp-` for itself.
    workload_identity_pool_id: joined(`bk-${prefix}-`, suffix),
    lifecycle: { ignore_changes: ["workload_identity_pool_id"] },
  });
  const provider = stack.resource("google_iam_workload_identity_pool_provider", "cluster", {
    workload_identity_pool_id: pool.get("workload_identity_pool_id"),
    workload_identity_pool_provider_id: "cluster",
    attribute_mapping: { "google.subject": "assertion.sub" },
    oidc: { issuer_uri: issuer },
  });
  for (const component of componentsOf(settings)) {
    const role = stack.resource("google_project_iam_custom_role", component, {
      role_id: joined(`${prefix.replaceAll("-", "_")}_${component}_`, suffix),
      lifecycle: { ignore_changes: ["role_id"] },
      title: `${prefix} ${component}`,
      permissions: Object.entries(VERBS[component] ?? {}).flatMap(([kind, verbs]) =>
        verbs.split(" ").map((verb) => `compute.${kind}.${verb}`),
      ),
    });
    const member = joined("principal://iam.googleapis.com/", pool.get("name"), `/subject/${subjectOf(component)}`);
    stack.resource("google_project_iam_member", component, {
      project: settings.project,
      role: role.get("name"),
      member,
    });
    // To attach a disk to an instance is to act as its service account.
    if (puller && component === "diskDriver") {
      const body = { service_account_id: puller.get("name"), role: "roles/iam.serviceAccountUser", member };
      stack.resource("google_service_account_iam_member", component, body);
    }
  }
  return { audience: joined("//iam.googleapis.com/", provider.get("name")) };
}

/** The machines' service account, which may read the repositories in `pullFrom`. It stays for as long as one has it. */
export function declarePuller({ stack, model: { prefix, settings, instances, groups } }: Site): Resource | undefined {
  const { pullFrom = [] } = settings;
  if (pullFrom.length === 0 && ![...instances, ...groups].some(({ shape }) => shape.pulls)) return undefined;
  const puller = stack.resource("google_service_account", "puller", { account_id: `${prefix}-puller` });
  for (const place of new Set(pullFrom)) {
    const [location, project, repository] = place.replace("-docker.pkg.dev", "").split("/");
    const body = { location, project, repository, role: "roles/artifactregistry.reader", member: puller.get("member") };
    stack.resource("google_artifact_registry_repository_iam_member", `puller_${place}`, body);
  }
  return puller;
}
