import { isDeepStrictEqual } from "node:util";
import { allOf } from "../../../base/promises.ts";
import type { KubeClient } from "../../../kube/client.ts";
import { withQuery } from "../../../kube/paths.ts";
import { isReady, type Pod, type Service } from "../../../kube/types.ts";
import { INGRESS } from "../../../render/addons/names.ts";
import { type RoleContext, reconciler, watched } from "../../reconciler.ts";
import { hostsToRedirect, type Ingress, redirectIngress } from "./redirects.ts";

const HOME = `/api/v1/namespaces/${INGRESS.namespace}`;
const REDIRECT = `/apis/networking.k8s.io/v1/namespaces/${INGRESS.namespace}/ingresses/${INGRESS.redirect}`;
/** A Gateway's status takes no more. */
const MOST_ADDRESSES = 16;

/** Does for Traefik what it cannot: redirects the hosts that have TLS, and tells it on which nodes it is reached. */
export function startIngress(context: RoleContext, client: KubeClient): void {
  const service = (name: string): Service | undefined => services()?.find(({ metadata }) => metadata.name === name);

  async function redirect(): Promise<void> {
    const [all, traefik] = [ingresses(), service(INGRESS.name)];
    if (!all || !traefik) return;
    const own = all.find(
      ({ metadata }) => metadata.namespace === INGRESS.namespace && metadata.name === INGRESS.redirect,
    );
    const hosts = hostsToRedirect(all);
    if (isDeepStrictEqual(hosts, own?.spec.rules?.map(({ host }) => host) ?? [])) return;
    await (hosts.length > 0 ? client.apply(redirectIngress(hosts, traefik)) : client.delete(REDIRECT));
    context.log.info(`redirects ${hosts.length} hosts to HTTPS`);
  }

  async function publish(): Promise<void> {
    const published = service(INGRESS.nodesService);
    const found = (pods() ?? []).flatMap(({ status }) => status?.hostIPs?.map(({ ip }) => ip) ?? []);
    const addresses = [...new Set(found)].sort().slice(0, MOST_ADDRESSES);
    // The last addresses stand while no pod is ready, so that their names stay in DNS through a restart.
    if (!published || addresses.length === 0) return;
    const before = published.status?.loadBalancer?.ingress?.map(({ ip }) => ip);
    if (isDeepStrictEqual(addresses, before)) return;
    // `Proxy` keeps kube-proxy from taking the nodes' own addresses for the Service's.
    const ingress = addresses.map((ip) => ({ ip, ipMode: "Proxy" }));
    await client.mergePatch(`${HOME}/services/${INGRESS.nodesService}/status`, {
      status: { loadBalancer: { ingress } },
    });
    context.log.info(`is reached at ${addresses.join(", ")}`);
  }

  const ask = reconciler(context, () => allOf([redirect(), publish()]));
  const ingresses = watched<Ingress>(context, client, { path: "/apis/networking.k8s.io/v1/ingresses" }, ask);
  const services = watched<Service>(context, client, { path: `${HOME}/services` }, ask);
  const path = withQuery(`${HOME}/pods`, { labelSelector: `app.kubernetes.io/name=${INGRESS.name}` });
  const serves = (pod: Pod): boolean => isReady(pod) && !pod.metadata.deletionTimestamp;
  const pods = watched(context, client, { path, keep: serves }, ask);
}
