import type { Cluster } from "../../config/cluster.ts";
import type { UserValues } from "../../config/loaded.ts";
import { documentOf, type Http, openHttp, retrying } from "../remote/http.ts";
import { mirrored } from "../remote/route.ts";

/** Upstream, as this cluster file says to reach it. */
export interface Remote {
  readonly cluster: Cluster;
  readonly values: UserValues;
  readonly http: Http;
  /** Where an upstream URL is really fetched from. */
  locate(url: string): string;
  /** A small file, such as a list of checksums, by its upstream URL. */
  text(url: string, signal: AbortSignal): Promise<string>;
}

export function openRemote(cluster: Cluster, values: UserValues): Remote {
  const http = openHttp(cluster, values);
  const locate = (url: string): string => mirrored(url, cluster.kubernetes.mirrors);
  const text = async (url: string, signal: AbortSignal): Promise<string> =>
    (await retrying(signal, async () => documentOf(await http({ url: locate(url), signal })))).toString();
  return { cluster, values, http, locate, text };
}
