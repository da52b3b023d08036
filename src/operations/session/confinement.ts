import type { Cluster } from "../../config/cluster.ts";
import type { ClusterRecord } from "../../state/record.ts";

/** Says whether SELinux confines pods. Unless the file does, workloads that have run unconfined go on so. */
export function withConfinement(cluster: Cluster, { confinedFromStart }: ClusterRecord): Cluster {
  const selinuxConfinement = cluster.security.selinuxConfinement ?? confinedFromStart;
  return selinuxConfinement ? { ...cluster, security: { ...cluster.security, selinuxConfinement } } : cluster;
}
