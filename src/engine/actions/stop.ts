import { quote } from "../../base/shell.ts";
import type { ComponentName } from "../../render/machine-config.ts";
import { PATHS, UNITS } from "../../render/paths.ts";
import { PORTS } from "../../render/ports.ts";
import { MARKED_FUNCTION } from "../machine/scripts.ts";
import { restartUnit } from "./components.ts";
import { type MachineContext, runOn } from "./context.ts";

/** Lets a controller's API server finish its requests and withdraw from the `kubernetes` Service, and its VIP move. */
export async function stopServing(context: MachineContext): Promise<void> {
  const script = stopPods(["keepalived", "kube-controller-manager", "kube-scheduler", "kube-apiserver"]);
  await runOn(context, script, "stop its API server");
}

/** The data is renamed and kept, since only its owner can know that it is worthless. An empty log lets a new member start. */
export async function setAsideEtcdData(context: MachineContext): Promise<void> {
  const { dataDir } = context.desired.cluster.etcd;
  const member = quote(`${dataDir}/member`);
  const script = `${stopPods(["etcd"])}
rmdir ${member}/wal ${member} 2> /dev/null || :
[ ! -d ${member} ] || mv -T ${member} ${member}".removed-$(date +%Y%m%dT%H%M%S)"
install -d -m 700 ${quote(dataDir)} ${member} ${member}/wal`;
  await runOn(context, script, "set etcd's old data aside");
}

function stopPods(names: readonly ComponentName[]): string {
  return `set -eu; ${MARKED_FUNCTION}
rm -f ${names.map((name) => `${PATHS.manifests}/${name}.yaml`).join(" ")}
tries=0
while running=$(marked '(${names.join("|")}):.*') && [ -n "$running" ]; do
  tries=$((tries + 1)); [ $tries -lt 300 ] || { echo "the kubelet has not stopped: $running" >&2; exit 1; }
  sleep 0.2
done`;
}

/** Longer than any pod's grace period. Past it, the health check that follows says what is wrong. */
const EXIT_TENTHS = 400;

export async function processesOf(context: MachineContext, names: readonly string[]): Promise<string[]> {
  const script = `${MARKED_FUNCTION}\nmarked '(${names.join("|")}):.*'`;
  return (await runOn(context, script, "list its processes")).match(/^\d+/gm) ?? [];
}

export function awaitExitScript(pids: readonly string[]): string {
  return `tries=0
for pid in ${pids.join(" ")}; do
  while [ -d /proc/$pid ] && [ $tries -lt ${EXIT_TENTHS} ]; do tries=$((tries + 1)); sleep 0.1; done
done`;
}

/**
 * kubeadm's API server closes its port at once, and then waits for watches that never end until the kubelet kills it
 * half a minute later. Its other requests need only a moment.
 */
export function cutWatchesScript(pids: readonly string[]): string {
  return `tries=0
while [ -n "$(ss -Hltn 'sport = :${PORTS.api}')" ] && [ $tries -lt ${EXIT_TENTHS} ]; do tries=$((tries + 1)); sleep 0.1; done
sleep 3; kill -KILL ${pids.join(" ")} 2> /dev/null || :`;
}

/**
 * Starts the successors of static pods as soon as these processes have ended. Left to itself, a kubelet looks again
 * only after 10 to 15 s, and then first waits for the API to update the mirror pod, even if the pod is the API server
 * or its etcd. A kubelet that has just started does neither, and restarting it touches no container.
 */
export async function handOver(context: MachineContext, pids: readonly string[]): Promise<void> {
  const script = `${awaitExitScript(pids)}\n${restartUnit(UNITS.kubelet)}`;
  await runOn(context, script, "restart the kubelet");
}
