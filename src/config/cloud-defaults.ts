import { bootOf } from "./boot.ts";
import { cloudOf, privateZone, whyNoGroup } from "./cloud.ts";
import { canHoldSubnets, subnetRange } from "./cloud-subnets.ts";
import type { Cluster, PoolEntry } from "./cluster.ts";
import { poolSettings } from "./expand.ts";

/** Makes groups of the worker pools that can be, and keeps pods' addresses off the cloud's network. */
export function withCloudDefaults(cluster: Cluster): Cluster {
  const cloud = cloudOf(cluster);
  if (!cloud) return cluster;
  const { id, cidr } = cloud.network;
  const addresses = [id || !canHoldSubnets(cidr) ? cidr : subnetRange(cidr, "pools")];
  const pools = cluster.pools.map((pool): PoolEntry => {
    const isGroup = pool.role === "worker" && whyNoGroup(cloud, poolSettings(cluster, pool)) === undefined;
    return isGroup ? { join: { addresses, forgetAfter: "10m" }, ...pool } : pool;
  });
  const { encapsulation } = cluster.network;
  const network = { ...cluster.network, encapsulation: encapsulation === "auto" ? "vxlan" : encapsulation };
  return withJoinEndpoint({ ...cluster, pools, network });
}

export function withJoinEndpoint(cluster: Cluster): Cluster {
  if (!cluster.pools.some(({ join }) => join)) return cluster;
  return { ...cluster, boot: { joinEndpoint: `boot.${privateZone(cluster.name)}`, ...bootOf(cluster) } };
}
