import type { JsonObject } from "../base/json.ts";
import type { Context } from "./context.ts";

const HEALTH_PATHS = ["/healthz", "/livez", "/readyz"];

export function authenticationConfig({ cluster, release, values }: Context): JsonObject {
  const { oidc } = cluster.security;
  return {
    apiVersion: release.capabilities.authenticationConfigVersion,
    kind: "AuthenticationConfiguration",
    anonymous: { enabled: true, conditions: HEALTH_PATHS.map((path) => ({ path })) },
    jwt: oidc && [
      {
        issuer: {
          url: oidc.issuerURL,
          audiences: [oidc.clientID],
          certificateAuthority: oidc.ca && values.certificates(oidc.ca),
        },
        claimMappings: {
          username: { claim: oidc.usernameClaim, prefix: oidc.usernamePrefix },
          groups: oidc.groupsClaim ? { claim: oidc.groupsClaim, prefix: oidc.groupsPrefix } : undefined,
        },
        // With an empty prefix, the provider could otherwise name any of the cluster's own identities.
        userValidationRules: [
          {
            expression: "!user.username.matches('^(system|bootkeel):')",
            message: "user names that start with system: or bootkeel: are reserved",
          },
          {
            expression: "user.groups.all(group, !group.matches('^(system|bootkeel):'))",
            message: "groups that start with system: or bootkeel: are reserved",
          },
        ],
      },
    ],
  };
}

export function admissionConfig({ cluster }: Context): JsonObject {
  const { level, exemptNamespaces } = cluster.security.podSecurity;
  return {
    apiVersion: "apiserver.config.k8s.io/v1",
    kind: "AdmissionConfiguration",
    plugins: [
      {
        name: "PodSecurity",
        configuration: {
          apiVersion: "pod-security.admission.config.k8s.io/v1",
          kind: "PodSecurityConfiguration",
          defaults: { enforce: level, warn: level, audit: level },
          exemptions: { namespaces: [...new Set(["kube-system", ...exemptNamespaces])] },
        },
      },
    ],
  };
}

const METADATA_POLICY: JsonObject = {
  omitStages: ["RequestReceived"],
  rules: [
    // Probes and heartbeats would otherwise be most of the log.
    { level: "None", nonResourceURLs: HEALTH_PATHS.map((path) => `${path}*`) },
    {
      level: "None",
      verbs: ["get", "update"],
      namespaces: ["kube-system", "kube-node-lease"],
      resources: [{ group: "coordination.k8s.io", resources: ["leases"] }],
    },
    { level: "Metadata" },
  ],
};

export function auditPolicy({ cluster }: Context): JsonObject {
  return { apiVersion: "audit.k8s.io/v1", kind: "Policy", ...(cluster.security.auditPolicy ?? METADATA_POLICY) };
}
