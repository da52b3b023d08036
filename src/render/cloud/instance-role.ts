import type { Cluster } from "../../config/cluster.ts";
import type { Machine } from "../../config/machine.ts";
import { isCloudType } from "../../config/platforms/index.ts";
import type { AgentInstance } from "../agent-config.ts";
import { KUBELET_SEED, PATHS } from "../paths.ts";

export const METADATA = "http://169.254.169.254";

export function instanceRole(cluster: Cluster, { settings }: Machine, inGroup: boolean): { instance?: AgentInstance } {
  const [cloud, spot] = [cluster.platform.type, settings.instance?.spot ?? false];
  if (!isCloudType(cloud) || !(inGroup || spot)) return {};
  const client = { ...KUBELET_SEED, renewed: `${PATHS.kubelet}/pki/kubelet-client-current.pem` };
  return { instance: { cloud, metadata: METADATA, client, inGroup, spot } };
}
