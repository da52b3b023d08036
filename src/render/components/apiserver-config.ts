import type { JsonObject } from "../../base/json.ts";
import type { OidcIssuer } from "../../config/cluster.ts";
import { issuersOf } from "../../config/settings/issuers.ts";
import type { Context } from "../context.ts";

const HEALTH_PATHS = ["/healthz", "/livez", "/readyz"];

export function authenticationConfig(context: Context): JsonObject {
  const issuers = issuersOf(context.cluster.security);
  const isOpen = context.cluster.security.anonymous === "all";
  return {
    apiVersion: context.release.capabilities.authenticationConfigVersion,
    kind: "AuthenticationConfiguration",
    anonymous: { enabled: true, conditions: isOpen ? undefined : HEALTH_PATHS.map((path) => ({ path })) },
    jwt: issuers.length > 0 ? issuers.map((issuer) => authenticator(context, issuer)) : undefined,
  };
}

function authenticator({ cluster, values }: Context, oidc: OidcIssuer): JsonObject {
  // Where another issuer's prefix begins with this one's, this issuer could name that one's users or groups.
  const longer = (key: "usernamePrefix" | "groupsPrefix"): string[] =>
    issuersOf(cluster.security)
      .filter((other) => other[key] !== oidc[key] && (key === "usernamePrefix" || other.groupsClaim))
      .map((other) => other[key])
      .filter((prefix) => prefix.startsWith(oidc[key]));
  const required = Object.entries(oidc.requiredClaims ?? {});
  return {
    issuer: {
      url: oidc.issuerURL,
      audiences: [oidc.clientID],
      certificateAuthority: oidc.ca && values.certificates(oidc.ca),
    },
    claimValidationRules: oidc.requiredClaims && required.map(([claim, requiredValue]) => ({ claim, requiredValue })),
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
      ...longer("usernamePrefix").map((prefix) => ({
        expression: `!user.username.startsWith(${JSON.stringify(prefix)})`,
        message: `user names that start with ${prefix} belong to another issuer`,
      })),
      ...longer("groupsPrefix").map((prefix) => ({
        expression: `user.groups.all(group, !group.startsWith(${JSON.stringify(prefix)}))`,
        message: `groups that start with ${prefix} belong to another issuer`,
      })),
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
