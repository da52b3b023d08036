import { isIP } from "node:net";
import { BadInput } from "../../base/errors.ts";
import type { Cluster } from "../../config/cluster.ts";
import type { UserValues } from "../../config/loaded.ts";
import { splitHostPort } from "../../net/address.ts";
import { cidrContains, tryParseCidr } from "../../net/cidr.ts";

export interface Proxies {
  readonly http: string | undefined;
  readonly https: string | undefined;
  readonly noProxy: readonly string[];
}

/** `url` with the longest matching prefix of `kubernetes.mirrors` replaced. A prefix matches whole path segments. */
export function mirrored(url: string, mirrors: Readonly<Record<string, string>>): string {
  const bare = (prefix: string): string => prefix.replace(/\/+$/, "");
  const [from, to] =
    Object.entries(mirrors)
      .map(([prefix, replacement]) => [bare(prefix), bare(replacement)] as const)
      .filter(([prefix]) => url === prefix || url.startsWith(`${prefix}/`))
      .sort(([left], [right]) => right.length - left.length)[0] ?? [];
  return from === undefined ? url : to + url.slice(from.length);
}

/** The cluster file's proxies if it has any, and otherwise the environment's. */
export function proxiesOf({ proxy }: Cluster, values: UserValues, env: NodeJS.ProcessEnv): Proxies {
  const given = environmentProxies(env);
  if (!proxy) return given;
  const [http, https] = [proxy.http, proxy.https].map((value) => value && values.secret(value).reveal().trim());
  return { http, https, noProxy: [...proxy.noProxy, ...given.noProxy] };
}

export function environmentProxies(env: NodeJS.ProcessEnv): Proxies {
  const variable = (name: string): string | undefined => env[name] || env[name.toUpperCase()] || undefined;
  const noProxy = (variable("no_proxy") ?? "").split(/[\s,]+/).filter(Boolean);
  return { http: variable("http_proxy"), https: variable("https_proxy"), noProxy };
}

export function proxyFor(url: URL, proxies: Proxies): URL | undefined {
  const proxy = url.protocol === "https:" ? proxies.https : proxies.http;
  const direct = ["localhost", "127.0.0.0/8", "::1", ...proxies.noProxy].some((entry) => covers(entry, url));
  if (!proxy || direct) return undefined;
  const written = proxy.includes("://") ? proxy : `http://${proxy}`;
  if (/^https?:/i.test(written) && URL.canParse(written)) return new URL(written);
  // The value is not shown, since it may hold a password.
  throw new BadInput("release.bad-proxy", `the proxy for ${url.protocol}// addresses is not an HTTP(S) URL`, {
    fix: "Write it like http://proxy.example.test:3128, in the cluster file's `proxy` or in HTTPS_PROXY and HTTP_PROXY.",
  });
}

/** An entry of NO_PROXY is `*`, a range, or an address or domain with an optional port. */
function covers(entry: string, url: URL): boolean {
  const target = url.hostname.replace(/^\[|\]$/g, "");
  if (entry === "*") return true;
  if (entry.includes("/"))
    return isIP(target) !== 0 && tryParseCidr(entry) !== undefined && cidrContains(entry, target);
  const { host, port } = splitHostPort(entry.toLowerCase());
  if (port !== undefined && port !== Number(url.port || (url.protocol === "https:" ? 443 : 80))) return false;
  const domain = host.replace(/^\*?\./, "");
  return target === domain || (isIP(target) === 0 && target.endsWith(`.${domain}`));
}

/** For messages: without credentials, and without the query, where redirects carry signatures. */
export function shownUrl(url: string | URL): string {
  const { origin, pathname } = new URL(url);
  return origin + pathname;
}
