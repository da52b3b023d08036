import { parse } from "yaml";
import { BootkeelError, messageOf } from "../../base/errors.ts";
import { assignments, quote } from "../../base/shell.ts";
import { listOf } from "../../config/cluster.ts";
import type { KubeClient } from "../../kube/client.ts";
import { withQuery } from "../../kube/paths.ts";
import { type ConfigMap, isReady, type Pod, type Service, type Stored } from "../../kube/types.ts";
import { type ClusterRun, type MachineContext, runOn, withApi } from "../actions/context.ts";
import { givingUp, MORE_PATIENCE, waitUntil } from "../actions/waiting.ts";
import { describePod } from "../health/causes.ts";
import { tellingLines } from "../health/log-lines.ts";
import { DELETE_EMPTY_CHAINS } from "../machine/proxy-chains.ts";
import { PROXY_OBJECTS } from "./kubeadm-objects.ts";
import { putBackObjects } from "./object-actions.ts";
import { HOLD_TABLE, holdRules } from "./proxy-hold.ts";
import proxyRules from "./proxy-rules.sh?raw";

const SYSTEM = "/api/v1/namespaces/kube-system";
const DAEMON_SET = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy";
/** Bootkeel's pods have a digest of their configuration here, and kubeadm's have nothing. */
const CONFIG = "bootkeel.io/config";

/** Gives one machine Bootkeel's kube-proxy, and kubeadm's again if that fails. */
export async function takeProxy(context: MachineContext<ClusterRun>): Promise<void> {
  await swapProxy(context).catch(async (error: unknown) => {
    if (!(error instanceof BootkeelError) || context.task.signal.aborted) throw error;
    const outcome = await putBackObjects(context, PROXY_OBJECTS, true)
      .then(() => swapProxy(context))
      .then(
        () => `kube-proxy on ${context.machine.name} is kubeadm's again, and the takeover stopped there.`,
        (second: unknown) => `Putting kubeadm's kube-proxy back failed too (${messageOf(second)}).`,
      );
    const { code, message, where, evidence, fix } = error;
    throw new BootkeelError(code, message, { where, evidence, fix: `${fix ?? ""} ${outcome}`.trim(), cause: error });
  });
}

/** Replaces one machine's pod with what the DaemonSet now says, and leaves no rule of the former mode. */
export async function swapProxy(context: MachineContext): Promise<void> {
  const { machine, desired } = context;
  const [daemonSet, configMap] = await withApi(context, (client) =>
    Promise.all([
      client.get<{ spec: { template: Partial<Stored> } }>(DAEMON_SET),
      client.get<ConfigMap>(`${SYSTEM}/configmaps/kube-proxy`),
    ]),
  );
  const wanted = daemonSet?.spec.template.metadata?.annotations?.[CONFIG];
  const mode = String(parse(configMap?.data?.["config.conf"] ?? "")?.mode || "iptables");
  const selectors = { labelSelector: "k8s-app=kube-proxy", fieldSelector: `spec.nodeName=${machine.name}` };

  const lacking = async (client: KubeClient): Promise<string | undefined> => {
    const [pod] = await client.list<Pod>(withQuery(`${SYSTEM}/pods`, selectors));
    if (!pod || pod.metadata.deletionTimestamp) return "its kube-proxy pod is being replaced";
    if (pod.metadata.annotations?.[CONFIG] !== wanted) {
      const rules = holdRules(
        listOf(desired.cluster.network.serviceCIDR),
        await client.list<Service>("/api/v1/services"),
      );
      const script = `${DELETE_EMPTY_CHAINS}\nprintf %s ${quote(rules)} | nft -f -`;
      await runOn(context, script, "hold new connections to Services");
      await client.delete(`${SYSTEM}/pods/${pod.metadata.name}`);
      return "its kube-proxy pod is being replaced";
    }
    const { state, restartCount = 0 } = pod.status?.containerStatuses?.[0] ?? {};
    if (!isReady(pod) && restartCount >= 2) throw await crashed(context, client, pod);
    // Its readiness comes seconds after its rules, and the former rules know of no change meanwhile.
    if (!state || state.waiting || state.terminated) return describePod(pod);
    const script = assignments({ mode, hold_table: HOLD_TABLE }) + proxyRules;
    const unwritten = (await runOn(context, script, "remove kube-proxy's former rules")).trim();
    return unwritten || (isReady(pod) ? undefined : describePod(pod));
  };
  const fix = `See \`bootkeel logs kube-proxy ${machine.name}\`. ${MORE_PATIENCE}`;
  const giveUp = givingUp(context, "component.unhealthy", "kube-proxy made no progress", fix);
  await waitUntil(context, () => withApi(context, lacking), giveUp, 250);
}

async function crashed({ host }: MachineContext, client: KubeClient, pod: Pod): Promise<BootkeelError> {
  const log = await client.text(`${SYSTEM}/pods/${pod.metadata.name}/log?tailLines=500`).catch(() => "");
  return new BootkeelError("component.crashed", "kube-proxy cannot run", {
    where: host.label,
    evidence: [describePod(pod), ...tellingLines(log.split("\n"))],
    fix: "Check components.kubeProxy in the cluster file.",
  });
}
