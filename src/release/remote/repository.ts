import { jsonObjectIn } from "../../base/json.ts";
import type { Secret } from "../../base/secret.ts";
import {
  credentialsIn,
  documentOf,
  followed,
  type Http,
  type HttpRequest,
  type HttpResponse,
  unexpectedAnswer,
} from "./http.ts";
import { authorizationFor, parseChallenge } from "./registry-auth.ts";

export interface RepositorySettings {
  /** Such as `https://registry.k8s.io/v2/coredns/coredns`. */
  readonly url: string;
  readonly ca: string | undefined;
  readonly pullSecret: Secret | undefined;
  readonly access: "pull" | "pull,push";
}

/** One image's repository on one registry. */
export interface Repository {
  readonly url: string;
  /** `url` is relative to the repository, such as `manifests/v1`. Logs in when the registry asks for it. */
  send(request: HttpRequest): Promise<HttpResponse>;
}

/** As containerd reads a mirror: a path that starts with `/v2/` is the API's root, and others have it below them. */
export function apiRoot(mirror: string): string {
  const bare = mirror.replace(/\/+$/, "");
  return /^\/v2\/|\/v2$/.test(new URL(bare).pathname) ? bare : `${bare}/v2`;
}

export function openRepository(http: Http, settings: RepositorySettings): Repository {
  const { ca, pullSecret, access } = settings;
  const base = new URL(`${settings.url}/`);
  let authorization: string | undefined;

  const logIn = async (challenge: string, signal: AbortSignal): Promise<string | undefined> => {
    const credentials = credentialsIn(base) ?? (pullSecret && authorizationFor(base.host, pullSecret));
    const { scheme, parameters } = parseChallenge(challenge);
    if (scheme !== "bearer") return credentials;
    const realm = followed(base, parameters.get("realm") ?? "");
    const service = parameters.get("service");
    if (service) realm.searchParams.set("service", service);
    const scope = `repository:${base.pathname.replace(/^.*?\/v2\/|\/$/g, "")}:${access}`;
    realm.searchParams.set("scope", (access === "pull" && parameters.get("scope")) || scope);
    const response = await http({ url: realm.href, authorization: credentials, ca, signal });
    if (response.status === 401 || response.status === 403) {
      response.discard();
      return undefined;
    }
    const answer = jsonObjectIn((await documentOf(response)).toString());
    const token = answer?.token ?? answer?.access_token;
    if (typeof token !== "string") throw unexpectedAnswer(realm, "a token");
    return `Bearer ${token}`;
  };

  return {
    url: settings.url,
    async send(request) {
      const url = followed(base, request.url);
      const own = url.origin === base.origin;
      const attempt = (): Promise<HttpResponse> =>
        http({ ...request, url: url.href, ca, authorization: own ? authorization : undefined });
      const response = await attempt();
      const challenge = response.header("www-authenticate");
      // A challenge from where a redirect led must not be given this registry's credentials.
      if (response.status !== 401 || !challenge || response.url.origin !== base.origin) return response;
      response.discard();
      authorization = await logIn(challenge, request.signal);
      return authorization ? attempt() : response;
    },
  };
}
