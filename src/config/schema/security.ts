import * as z from "zod";
import { CA_NAMES } from "../scalars.ts";
import { url } from "./addresses.ts";
import { dictionary, freeForm, list, mapping, words } from "./collections.ts";
import { certificates, duration, secret, simpleName, withoutLogin } from "./common.ts";
import { choice, form, line, yesOrNo } from "./scalars.ts";

const identifier = form("a single word", "Write it with no spaces.", /^[!-~]+$/);

/** A dash alone is how the API server's old flag spelt "no prefix". */
const prefix = line.transform((written) => (written === "-" ? "" : written)).prefault("oidc:");

const issuer = mapping({
  issuerURL: withoutLogin(url("https")).describe("The provider's URL, exactly as its tokens give it."),
  clientID: identifier.describe("The audience that tokens must be issued for."),
  ca: certificates.optional().describe("The CA that the provider is checked against, if not a public one."),
  usernameClaim: identifier.prefault("sub").describe("The claim that names the user."),
  usernamePrefix: prefix.describe("Put before each user's name; each provider needs its own. `-` or empty for none."),
  groupsClaim: identifier.optional().describe("The claim that lists the user's groups."),
  groupsPrefix: prefix.describe("Put before each group's name. `-` or empty for none."),
  requiredClaims: dictionary(identifier, line)
    .optional()
    .describe("Claims that a token must have, with these values, such as a CI provider's `repository_owner`."),
});

export const security = mapping({
  keyAlgorithm: choice(["ecdsa", "rsa"]).prefault("ecdsa").describe("The kind of key that Bootkeel makes."),
  certificateLifetime: duration
    .optional()
    .describe(
      "How long certificates last. By default machines' last ten years, and kubelets' own and the administrator's one year.",
    ),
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
  anonymous: choice(["health", "all"])
    .optional()
    .describe(
      "What requests with no credentials reach: the API's health checks (the default), or all that RBAC allows.",
    ),
  selinuxConfinement: yesOrNo
    .optional()
    .describe(
      "Whether SELinux confines pods, on machines whose policy can. By default it does, except in a cluster that 0.1.0 made or that was adopted.",
    ),
  auditPolicy: freeForm
    .optional()
    .describe("The `rules` and other fields of an audit Policy, in place of the default, which logs metadata."),
  serviceAccountIssuer: identifier.optional().describe("The issuer named in service-account tokens."),
  allowExternalIPs: yesOrNo
    .optional()
    .describe("Lets Services set `externalIPs`, with which whoever may make a Service can take any address's traffic."),
  oidc: z
    .union([issuer, list(issuer)])
    .optional()
    .describe("Lets users log in with an OpenID Connect provider's tokens. A list takes several providers."),
});
