import { conflict } from "../checks/check.ts";
import type { Cluster, OidcIssuer, Security } from "../cluster.ts";
import type { Path, Problem } from "../problem.ts";

export function issuersOf({ oidc = [] }: Security): readonly OidcIssuer[] {
  return [oidc].flat();
}

export function* issuerProblems({ security }: Cluster): Iterable<Problem> {
  const issuers = issuersOf(security);
  for (const [index, issuer] of issuers.entries()) {
    const at = (key: string): Path => ["security", "oidc", ...(Array.isArray(security.oidc) ? [index] : []), key];
    const earlier = issuers.slice(0, index);
    if (/[?#]/.test(issuer.issuerURL)) {
      yield conflict(at("issuerURL"), "has a query or a fragment", "Give the URL as in the tokens' iss claim.");
    }
    if (issuer.issuerURL === security.serviceAccountIssuer) {
      yield conflict(at("issuerURL"), "is also security.serviceAccountIssuer", "Give each its own URL.");
    }
    if (earlier.some(({ issuerURL }) => issuerURL === issuer.issuerURL)) {
      yield conflict(at("issuerURL"), "is listed twice", "Keep one entry for each issuer.");
      continue;
    }
    for (const [key, what] of [
      ["usernamePrefix", "users"],
      ["groupsPrefix", "groups"],
    ] as const) {
      const isUsed = ({ groupsClaim }: OidcIssuer): boolean => what === "users" || groupsClaim !== undefined;
      if (!isUsed(issuer)) continue;
      if (/^(system|bootkeel):/.test(issuer[key])) {
        yield conflict(at(key), `is reserved for the cluster's own ${what}`, 'Use another, such as "staff:".');
      }
      const twin = earlier.find((other) => isUsed(other) && other[key] === issuer[key]);
      if (!twin) continue;
      const message = `is the same as that of ${twin.issuerURL}, so either issuer could name the other's ${what}`;
      yield conflict(at(key), message, `Give each issuer its own, such as ${key}: "ci:".`);
    }
  }
}
