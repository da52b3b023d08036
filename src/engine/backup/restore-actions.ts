import { createReadStream } from "node:fs";
import { quote, quoteAll } from "../../base/shell.ts";
import { POOL_LABEL } from "../../config/boot.ts";
import { runChecked } from "../../host/checked.ts";
import type { KubeClient } from "../../kube/client.ts";
import { objectPath, withQuery } from "../../kube/paths.ts";
import type { Node, Pod } from "../../kube/types.ts";
import type { ComponentName } from "../../render/machine-config.ts";
import { CLUSTER_VERSION, NODE_UNIT } from "../../render/operator/names.ts";
import {
  type ClusterRun,
  desiredComponent,
  type MachineContext,
  runOn,
  type StepContext,
  withApi,
} from "../actions/context.ts";
import { objectKey, peerURLOf } from "../desired.ts";
import { MARKED_FUNCTION, pidsScript, TAKE_TURN } from "../machine/scripts.ts";
import { withRevision } from "../observe/objects.ts";
import { INVENTORY_KEY } from "../planner/objects.ts";
import type { Action } from "../step.ts";
import { RESTORE_STAGE } from "../volumes/claimed-folders.ts";

/** For a snapshot whose revision is ahead of the one wanted, which takes a wrong clock. */
const FALLBACK_BUMP = 1_000_000_000;
const LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";

/**
 * A kube-proxy that lives through a restore backs off for up to two minutes before it lists the new data, and refuses
 * calls to the API's Service meanwhile. Its rules stay while it is away.
 */
const END_PROXY = `kill -TERM $(${pidsScript("kube-proxy")}) 2> /dev/null || :`;

/** The revision jumps ahead and is marked compacted, so every watcher of the old data has to list again. */
export async function stageSnapshot(
  { desired, machine, host, task }: MachineContext,
  { snapshot, bootstrap, revision }: Extract<Action, { kind: "stageSnapshot" }>,
): Promise<void> {
  const { dataDir, mount } = desired.cluster.etcd;
  const etcdutl = quote(`${desired.release.programs["etcd-tools"].directory}/bin/etcdutl`);
  const member = quoteAll([
    `--name=${machine.name}`,
    `--initial-advertise-peer-urls=${peerURLOf(machine)}`,
    `--initial-cluster=${bootstrap.initialCluster}`,
    `--initial-cluster-token=${bootstrap.token}`,
  ]);
  const script = `set -eu; ${TAKE_TURN}
${mount ? `mountpoint ${quote(mount)} >&2` : ""}
stage=${quote(`${dataDir}/${RESTORE_STAGE}`)}
umask 077; rm -rf "$stage"; mkdir -p "$stage"
cat > "$stage/snapshot"
[ "$(sha256sum < "$stage/snapshot")" = '${snapshot.sha256}  -' ] || { echo 'what arrived does not match its checksum' >&2; exit 1; }
status=$(${etcdutl} snapshot status --write-out=json "$stage/snapshot")
status=\${status#*'"revision":'}
bump=$((${revision} - \${status%%[,\\}]*}))
[ $bump -gt 0 ] || bump=${FALLBACK_BUMP}
${etcdutl} snapshot restore "$stage/snapshot" --data-dir="$stage/data" ${member} --bump-revision=$bump --mark-compacted
rm "$stage/snapshot"`;
  await runChecked(host, script, "unpack the snapshot", {
    signal: task.signal,
    stdin: () => createReadStream(snapshot.path),
  });
}

/** Manifests are removed, so that not even a reboot brings the pods back before they are planned again. */
export async function halt(context: MachineContext, names: readonly ComponentName[]): Promise<void> {
  const stops = names.map((name) => {
    const { runtime } = desiredComponent(context, name);
    if (runtime.kind === "unit")
      return `! systemctl cat ${runtime.unit} > /dev/null 2>&1 || systemctl stop ${runtime.unit}`;
    return runtime.kind === "staticPod" ? `rm -f ${quote(runtime.manifest)}` : "";
  });
  const script = `set -eu; ${TAKE_TURN}
${MARKED_FUNCTION}
${stops.join("\n")}
${names.includes("kubelet") ? END_PROXY : ""}
systemctl stop ${NODE_UNIT} 2> /dev/null || :
sync
running() { marked '(${names.join("|")}):.*' | cut -d' ' -f1; }
kill -TERM $(running) 2> /dev/null || :
tries=0
while pids=$(running); [ -n "$pids" ]; do
  tries=$((tries + 1))
  [ $tries -lt 200 ] || { echo "processes $pids do not end" >&2; exit 1; }
  # What they are busy with is about to be replaced.
  [ $tries -lt 15 ] || kill -KILL $pids 2> /dev/null || :
  sleep 0.2
done`;
  await runOn(context, script, `stop ${names.join(", ")}`);
}

export async function adoptSnapshot(context: MachineContext): Promise<void> {
  const script = `set -eu; cd ${quote(context.desired.cluster.etcd.dataDir)}
[ ! -d member/wal ] || rmdir member/wal
mv -T ${RESTORE_STAGE}/data/member member; rm -r ${RESTORE_STAGE}; sync .`;
  await runOn(context, script, "move the restored data into place");
}

/** The inventory is brought up to date before any agent starts, since agents judge kubelets' requests by it. */
export function forgetOldMachines(context: StepContext<ClusterRun>): Promise<void> {
  const { desired } = context;
  const ranges = new Map(desired.inventory?.machines.map(({ name, podRanges }) => [name, podRanges[0]]));
  // A Node's pod range cannot change, so one that has another must be made anew.
  const isStale = ({ metadata: { name }, spec }: Node): boolean =>
    !ranges.has(name) || (ranges.get(name) !== undefined && ranges.get(name) !== spec?.podCIDR);
  return withApi(context, async (client) => {
    const inventory = desired.objects.filter((object) => objectKey(object) === INVENTORY_KEY);
    const stale = (await client.list<Node>("/api/v1/nodes")).filter(
      // Controllers look after pools' instances.
      (node) => !node.metadata.labels?.[POOL_LABEL] && isStale(node),
    );
    await Promise.all([
      ...inventory.map((object) => client.apply(withRevision(object))),
      ...stale.map((node) => deleteWithPods(client, node.metadata.name)),
      // It may name a later version, which the operator would set off for at once. The operator makes it anew.
      client.delete(objectPath(CLUSTER_VERSION)),
      // Their successors would otherwise wait for holders that no longer exist.
      ...["kube-controller-manager", "kube-scheduler"].map((name) => client.delete(`${LEASES}/${name}`)),
    ]);
  });
}

export async function deleteWithPods(client: KubeClient, node: string): Promise<void> {
  const pods = await client.list<Pod>(withQuery("/api/v1/pods", { fieldSelector: `spec.nodeName=${node}` }));
  for (const { metadata } of pods) {
    await client.delete(`${objectPath({ apiVersion: "v1", kind: "Pod", metadata })}?gracePeriodSeconds=0`);
  }
  await client.delete(`/api/v1/nodes/${node}`);
}
