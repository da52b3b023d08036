import type { AddonSettings, Cluster } from "../../config/cluster.ts";
import type { Machine } from "../../config/machine.ts";
import type { LeafRequest } from "../../pki/credentials.ts";
import { cloudAddons } from "../cloud/index.ts";
import { grafana } from "../monitoring/grafana.ts";
import { prometheus } from "../monitoring/prometheus.ts";
import { podNetwork } from "../networks/index.ts";
import { withHostAccess } from "../selinux/pods.ts";
import type { BuiltinAddon } from "./addon.ts";
import { webConsole } from "./console.ts";
import { ingress } from "./ingress.ts";
import { loadBalancer } from "./load-balancer.ts";
import { metricsServer } from "./metrics-server.ts";
import { roles } from "./roles.ts";
import { servingCertificates } from "./serving-certificates.ts";
import { storage } from "./storage.ts";

type Key = Exclude<keyof AddonSettings, "custom">;

/** By their keys under `addons`, in the order of applying. */
const ADDONS: { readonly [Each in Key]: (settings: AddonSettings[Each], cluster: Cluster) => BuiltinAddon } = {
  roles,
  storage,
  servingCertificates,
  loadBalancer,
  ingress,
  metricsServer,
  console: webConsole,
  prometheus,
  grafana,
};

export function builtinAddons(cluster: Cluster): BuiltinAddon[] {
  const given: Partial<AddonSettings> = cluster.addons;
  const turnedOn = <Each extends Key>(key: Each): BuiltinAddon[] => {
    const settings = given[key];
    if (!settings) return [];
    const { patches, wait, prune } = settings;
    return [{ patches, wait, prune, ...ADDONS[key](settings, cluster) }];
  };
  const all = [...podNetwork(cluster), ...(Object.keys(ADDONS) as Key[]).flatMap(turnedOn), ...cloudAddons(cluster)];
  return all.map((addon) => ({
    ...addon,
    objects: (context, fetched) => addon.objects(context, fetched).map((object) => withHostAccess(context, object)),
  }));
}

export function addonLeaves(cluster: Cluster, machines: readonly Machine[]): LeafRequest[] {
  return builtinAddons(cluster).flatMap((addon) => addon.leaves?.(machines) ?? []);
}
