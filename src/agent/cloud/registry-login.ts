import { AwsV4Signer } from "aws4fetch";
import { type Dispatcher, request } from "undici";
import { BootkeelError } from "../../base/errors.ts";
import type { JsonObject } from "../../base/json.ts";
import { dispatcherFor } from "../../release/remote/http.ts";
import { environmentProxies, proxyFor } from "../../release/remote/route.ts";
import { PROVIDER_API, type RegistryLogin } from "../../render/cloud/credential-provider.ts";
import { type Identity, metadataOf } from "./metadata.ts";

/** The kubelet gives a provider one minute. */
const TIMEOUT_MS = 30_000;

type Post = <T>(url: string, headers: Readonly<Record<string, string>>, body: string) => Promise<T>;
type Exchange = (identity: Identity, registry: string, post: Post) => Promise<{ username: string; password: string }>;

/** How each cloud's registry takes a machine's identity. */
const EXCHANGES: Readonly<Record<RegistryLogin["cloud"], Exchange>> = {
  async aws({ AccessKeyId: accessKeyId = "", SecretAccessKey: secretAccessKey = "", Token }, registry, post) {
    const [, , , region, ...domain] = registry.split(".");
    const [url, body] = [`https://api.ecr.${region}.${domain.join(".")}/`, "{}"];
    const headers = {
      "content-type": "application/x-amz-json-1.1",
      "x-amz-target": "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken",
    };
    const key = { service: "ecr", region, accessKeyId, secretAccessKey, sessionToken: Token };
    const signed = await new AwsV4Signer({ method: "POST", url, headers, body, ...key }).sign();
    type Answer = { authorizationData: [{ authorizationToken: string }] };
    const { authorizationData } = await post<Answer>(url, Object.fromEntries(signed.headers), body);
    const [username = "", ...password] = atob(authorizationData[0].authorizationToken).split(":");
    return { username, password: password.join(":") };
  },
  async azure({ access_token = "" }, registry, post) {
    const { refresh_token } = await post<{ refresh_token: string }>(
      `https://${registry}/oauth2/exchange`,
      { "content-type": "application/x-www-form-urlencoded" },
      String(new URLSearchParams({ grant_type: "access_token", service: registry, access_token })),
    );
    return { username: "00000000-0000-0000-0000-000000000000", password: refresh_token };
  },
  gcp: async ({ access_token = "" }) => ({ username: "oauth2accesstoken", password: access_token }),
};

/** The answer to the kubelet, which asks only about the images that the cluster file names. */
export async function registryLogin(
  settings: RegistryLogin,
  { image }: { readonly image: string },
  wayTo = (url: URL): Dispatcher => dispatcherFor(proxyFor(url, environmentProxies(process.env)), []),
): Promise<JsonObject> {
  const [registry = ""] = image.split("/");
  const post: Post = async <T>(url: string, headers: Readonly<Record<string, string>>, body: string): Promise<T> => {
    const [dispatcher, signal] = [wayTo(new URL(url)), AbortSignal.timeout(TIMEOUT_MS)];
    const answer = await request(url, { method: "POST", headers, body, dispatcher, signal, reset: true });
    if (answer.statusCode === 200) return (await answer.body.json()) as T;
    await answer.body.dump();
    // The kubelet logs this. The answer's text is left out, since it may repeat the request's token.
    throw new BootkeelError(
      "agent.registry-refused",
      `${url} refused the machine's identity with ${answer.statusCode}`,
    );
  };
  const identity = await metadataOf(settings).identity(settings.clientID);
  const auth = { [registry]: await EXCHANGES[settings.cloud](identity, registry, post) };
  return { apiVersion: PROVIDER_API, kind: "CredentialProviderResponse", cacheKeyType: "Registry", auth };
}
