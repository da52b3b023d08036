import type { JsonObject } from "../../../base/json.ts";
import { leavesOf } from "../../../config/settings/leaves.ts";
import { isTrue, itemsOf } from "../../../config/settings/policy.ts";
import { documentIn, objectAt, objectsAt, textAt, wordsAt } from "../kubeadm/documents.ts";
import { flagFile, flagOf, type StaticPod } from "../kubeadm/static-pods.ts";
import { type Findings, loosened, note, setting, unresolved } from "./findings.ts";

const OIDC_FLAGS = /^oidc-(issuer-url|client-id|ca-file|(username|groups)-(claim|prefix)|required-claim|signing-algs)$/;

/** The fields of a JWT authenticator for which `security.oidc` has keys. */
const PLAIN_FIELDS =
  /^(issuer\.(url|audiences|audienceMatchPolicy|certificateAuthority)|claimValidationRules|claimMappings\.(username|groups)\.(claim|prefix))$/;

/** Anonymous requests and OIDC, from the API server's flags or its AuthenticationConfiguration. */
export function* authenticationSettings(pod: StaticPod): Findings {
  const config = documentIn(flagFile(pod, "authentication-config"));
  if (pod.flags["authentication-config"] && !config) {
    yield unresolved("kube-apiserver's --authentication-config cannot be read. Put its providers in security.oidc.");
  }
  yield* anonymous(pod, config);
  const issuers = pod.flags["oidc-issuer-url"] ? [issuerFromFlags(pod)] : [];
  for (const name of Object.keys(pod.flags).filter((each) => each.startsWith("oidc-") && !OIDC_FLAGS.test(each))) {
    yield unresolved(`kube-apiserver's --${name} has no key in security.oidc.`);
  }
  if (pod.flags["oidc-ca-file"] && flagFile(pod, "oidc-ca-file") === undefined) {
    yield unresolved("kube-apiserver's --oidc-ca-file cannot be read. Put that CA in security.oidc.");
  }
  for (const jwt of objectsAt(config, "jwt")) {
    const beyond = beyondKeys(jwt);
    // Without one of its rules, a provider would let in more people than it does now.
    if (beyond.length === 0) issuers.push(issuerFromConfig(jwt));
    else {
      const what = `The OIDC provider ${textAt(jwt, "issuer.url")} uses ${beyond.join(", ")}`;
      yield unresolved(`${what}, which security.oidc cannot express. It was left out, so its users could not log in.`);
    }
  }
  if (issuers[0]) yield setting("security.oidc", issuers.length > 1 ? issuers : issuers[0]);
  if (issuers.some(({ groupsClaim, groupsPrefix }) => groupsClaim && groupsPrefix === "-")) {
    yield note("An OIDC token is refused if it names a group that starts with system:, such as system:masters.");
  }
}

function* anonymous(pod: StaticPod, config: JsonObject | undefined): Findings {
  const isOn = config?.anonymous
    ? objectAt(config, "anonymous").enabled === true
    : isTrue(flagOf(pod, "anonymous-auth") ?? "true");
  const paths = objectsAt(config, "anonymous.conditions").map(({ path }) => String(path));
  const others = paths.filter((path) => !/^\/(healthz|livez|readyz)$/.test(path));
  if (!isOn) yield note("Requests with no credentials reach /healthz, /livez and /readyz, which balancers need.");
  else if (others.length > 0) {
    yield unresolved(`Anonymous requests reach ${others.join(", ")}. To keep that, set security.anonymous to all.`);
  } else if (paths.length === 0) {
    yield loosened(
      "security.anonymous",
      "all",
      "Requests with no credentials get what RBAC grants them, such as /version.",
      "Remove this once the audit log shows system:anonymous only at /healthz, /livez and /readyz.",
    );
  }
}

function issuerFromFlags(pod: StaticPod): JsonObject {
  const flag = (name: string): string | undefined => flagOf(pod, `oidc-${name}`) || undefined;
  const required = (pod.flags["oidc-required-claim"] ?? []).flatMap(itemsOf).map((pair) => pair.split(/=(.*)/, 2));
  return {
    issuerURL: flag("issuer-url"),
    clientID: flag("client-id"),
    ca: flagFile(pod, "oidc-ca-file"),
    usernameClaim: flag("username-claim"),
    // With the flag left out, names other than addresses begin with the issuer. Bindings hold them so.
    usernamePrefix: flag("username-prefix") ?? (flag("username-claim") === "email" ? "-" : `${flag("issuer-url")}#`),
    groupsClaim: flag("groups-claim"),
    groupsPrefix: flag("groups-claim") && (flag("groups-prefix") ?? "-"),
    requiredClaims: required.length > 0 ? Object.fromEntries(required) : undefined,
  };
}

function beyondKeys(jwt: JsonObject): string[] {
  return [
    ...leavesOf(jwt).flatMap(({ name }) => (PLAIN_FIELDS.test(name) ? [] : [name])),
    ...(wordsAt(jwt, "issuer.audiences").length > 1 ? ["several audiences"] : []),
    ...(objectsAt(jwt, "claimValidationRules").some(({ claim }) => !claim) ? ["an expression to check claims"] : []),
  ];
}

function issuerFromConfig(jwt: JsonObject): JsonObject {
  const mapping = (path: string): string | undefined => textAt(jwt, `claimMappings.${path}`);
  const required = objectsAt(jwt, "claimValidationRules").map(({ claim, requiredValue = "" }) => [
    claim,
    requiredValue,
  ]);
  return {
    issuerURL: textAt(jwt, "issuer.url"),
    clientID: wordsAt(jwt, "issuer.audiences")[0],
    ca: textAt(jwt, "issuer.certificateAuthority"),
    usernameClaim: mapping("username.claim"),
    usernamePrefix: mapping("username.prefix") ?? "-",
    groupsClaim: mapping("groups.claim"),
    groupsPrefix: mapping("groups.claim") && (mapping("groups.prefix") ?? "-"),
    requiredClaims: required.length > 0 ? Object.fromEntries(required) : undefined,
  };
}
