import { isJsonObject } from "../../base/json.ts";
import type { MachineSettings } from "../../config/cluster.ts";
import { flagValue } from "../../config/settings/policy.ts";

export const RESERVE_PATH = "/opt/bootkeel/reserve-resources";

/** It runs on the machine, whose size render cannot know: a pool's instances share one configuration. */
export const RESERVE = `#!/bin/sh
# Usage: reserve-resources FILE [cpu] [memory] [pid]
# Makes FILE a kubelet drop-in that keeps pods from what the system, the kubelet and containerd need.
set -eu
file=$1
shift
least() { if [ "$1" -lt "$2" ]; then echo "$1"; else echo "$2"; fi; }

reserved=
for resource; do
  case $resource in
    cpu) amount=$(least $((50 + 10 * $(grep -c '^cpu[0-9]' /proc/stat))) 500)m ;;
    memory) amount=$(least $((256 + $(sed -n 's/^MemTotal: *\\([0-9]*\\).*/\\1/p' /proc/meminfo) / 1024 / 20)) 4096)Mi ;;
    pid) amount=1000 ;;
  esac
  reserved="$reserved\${reserved:+, }\\"$resource\\": \\"$amount\\""
done
printf '{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "systemReserved": {%s}}\\n' \\
  "$reserved" >"$file"
`;

/** The resources for which the user's settings make no reservation of their own. `null` asks for none. */
export function resourcesToReserve({ flags, config = {} }: MachineSettings["kubelet"] = {}): string[] {
  const flag = (name: string): string | undefined => flagValue(flags, name);
  const isChosen = (resource: string): boolean =>
    [config.systemReserved, config.kubeReserved].some(
      (set) => set === null || (isJsonObject(set) && resource in set),
    ) || [flag("system-reserved"), flag("kube-reserved")].some((set) => set?.includes(`${resource}=`));
  // The memory manager refuses to start unless its shares add up to the reservations.
  const isPinned = {
    cpu: config.reservedSystemCPUs ?? flag("reserved-cpus"),
    memory: config.reservedMemory ?? flag("reserved-memory"),
    pid: false,
  };
  return Object.entries(isPinned).flatMap(([resource, pinned]) => (pinned || isChosen(resource) ? [] : [resource]));
}
