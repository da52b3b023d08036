import { CA_NAMES } from "../cluster.ts";
import { url } from "./addresses.ts";
import { dictionary, freeForm, mapping, words } from "./collections.ts";
import { certificates, duration, secret, simpleName, withoutLogin } from "./common.ts";
import { choice, form, line, matching } from "./scalars.ts";

const identifier = form("a single word", "Write it with no spaces.", matching(/^[!-~]+$/));

export const security = mapping({
  keyAlgorithm: choice(["ecdsa", "rsa"]).prefault("ecdsa").describe("The kind of key that Bootkeel makes."),
  certificateLifetime: duration.prefault("365d").describe("How long the certificates that Bootkeel issues last."),
  authorities: dictionary(
    form("one of Bootkeel's CAs", `Use one of ${CA_NAMES.join(", ")}.`, (written) =>
      CA_NAMES.find((name) => name === written.toLowerCase()),
    ),
    mapping({ cert: certificates.describe("The CA's certificate."), key: secret.describe("Its private key.") }),
  )
    .prefault({})
    .describe(`Your own CAs in place of generated ones, by name: ${CA_NAMES.join(", ")}.`),
  podSecurity: mapping({
    level: choice(["privileged", "baseline", "restricted"])
      .prefault("baseline")
      .describe("The Pod Security Standard enforced where a namespace sets none."),
    exemptNamespaces: words(simpleName).prefault([]).describe("Namespaces that it is not enforced in."),
  })
    .prefault({})
    .describe("Pod Security admission."),
  auditPolicy: freeForm
    .optional()
    .describe("The `rules` and other fields of an audit Policy, in place of the default, which logs metadata."),
  serviceAccountIssuer: identifier.optional().describe("The issuer named in service-account tokens."),
  oidc: mapping({
    issuerURL: withoutLogin(url("https")).describe("The provider's URL, exactly as its tokens give it."),
    clientID: identifier.describe("The audience that tokens must be issued for."),
    ca: certificates.optional().describe("The CA that the provider is checked against, if not a public one."),
    usernameClaim: identifier.prefault("sub").describe("The claim that names the user."),
    usernamePrefix: line
      .prefault("oidc:")
      .describe("Put before each user's name, so that none passes for a built-in one."),
    groupsClaim: identifier.optional().describe("The claim that lists the user's groups."),
    groupsPrefix: line.prefault("oidc:").describe("Put before each group's name."),
  })
    .optional()
    .describe("Lets users log in with an OpenID Connect provider's tokens."),
});
