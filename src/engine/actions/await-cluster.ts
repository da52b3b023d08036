import { BootkeelError } from "../../base/errors.ts";
import { quoteAll } from "../../base/shell.ts";
import { listOf } from "../../config/cluster.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { objectPath } from "../../kube/paths.ts";
import { isReady, type Node, type Pod, type Workload } from "../../kube/types.ts";
import { familyOf } from "../../net/address.ts";
import { CLUSTER_VERSION, STAMP } from "../../render/operator/names.ts";
import { UNITS } from "../../render/paths.ts";
import { causeOf, describePod, isPulling, lacksPods } from "../health/causes.ts";
import { adviceOn } from "../health/diagnosis.ts";
import { whyKubeletSilent } from "../health/kubelet.ts";
import { lastWords } from "../health/last-words.ts";
import { tellingLines } from "../health/log-lines.ts";
import { runnableWorkloads, whyNotRolledOut, whyWorkloadsNotReady } from "../workloads.ts";
import { type ClusterRun, type MachineContext, onMachine, type StepContext, withApi } from "./context.ts";
import { whyNodeNotReady } from "./nodes.ts";
import { MORE_PATIENCE, waitUntil } from "./waiting.ts";

/**
 * Asks from the machine, with the agent's runtime. It wants twenty answers in a row, each to a new socket, because one
 * could come by luck from the only good endpoint. It gives up after three seconds with no longer row.
 */
export const DNS_QUERY = `const [server, name, type] = process.argv.slice(1);
const end = setTimeout(() => process.exit(1), 3000);
let longest = 0, rows = 0;
function ask(row) {
  if (row === 20) process.exit(0);
  if (row > longest) { longest = row; end.refresh(); }
  const resolver = new (require("dns").Resolver)({ timeout: 500, tries: 1 });
  resolver.setServers([server]);
  if (row > 0) rows++;
  resolver.resolve(name, type, (error) => { if (row > 0) rows--; if (!error) ask(row + 1); });
}
setInterval(() => rows > 0 || ask(0), 50);`;

const FAILED_FOR_GOOD = /ImagePull|InvalidImageName|ErrImageNeverPull|CreateContainerConfigError/;
const POD_CHECK_MS = 3000;

/** Returns only when the cluster works: Nodes Ready, system workloads rolled out, DNS answering, kubelets reachable. */
export async function awaitCluster(
  context: StepContext<ClusterRun>,
  names: readonly string[],
  askFrom?: string,
): Promise<void> {
  const { desired, connections } = context;
  const hasNetwork = desired.cluster.network.provider !== "none";
  const workloads = runnableWorkloads(desired.cluster, desired.objects);
  const unreached = new Set(names);
  let [absent, unjoined, cordoned] = [0, 0, 0];
  /** The machine whose kubelet is being waited for. */
  let suspect: string | undefined;
  let hasPrompted = false;
  let podsCheckedAt = performance.now();

  const whyNodesNotReady = async (client: KubeClient): Promise<string | undefined> => {
    const nodes = await client.list<Node>("/api/v1/nodes");
    absent = nodes.filter((node) => !names.includes(node.metadata.name)).length;
    cordoned = nodes.filter((node) => names.includes(node.metadata.name) && node.spec?.unschedulable).length;
    const byName = new Map(nodes.map((node) => [node.metadata.name, node]));
    unjoined = desired.inventory?.machines.filter(({ name }) => !byName.has(name)).length ?? 0;
    const reasons = names.map((name) => whyNodeNotReady(name, byName.get(name), hasNetwork));
    suspect = names.find((_, index) => reasons[index]);
    return reasons.find(Boolean);
  };
  const whyWorkloadsDown = async (client: KubeClient): Promise<string | undefined> => {
    const of = (wanted: string): KubeObject[] => workloads.filter(({ kind }) => kind === wanted);
    // A Deployment may hold a replica back for a machine that is cordoned or has yet to join. A DaemonSet does not.
    const reason =
      (await whyWorkloadsNotReady(client, of("DaemonSet"), absent)) ??
      (await whyWorkloadsNotReady(client, of("Deployment"), absent + unjoined + cordoned));
    if (reason && performance.now() - podsCheckedAt > POD_CHECK_MS) {
      await failOnBrokenPod(context, client, workloads, names);
      if (!hasPrompted) await promptDaemonSets(client, of("DaemonSet"));
      hasPrompted = true;
      podsCheckedAt = performance.now();
    }
    return reason;
  };
  const whyKubeletsNotReady = async (client: KubeClient): Promise<string | undefined> => {
    for (const name of unreached) {
      const reason = await whyKubeletSilent(client, name);
      suspect = reason && name;
      if (reason) return reason;
      unreached.delete(name);
    }
    return undefined;
  };
  const giveUp = async (reason: string, patience: string): Promise<BootkeelError> => {
    const crash = suspect && (await lastWords(onMachine(context, suspect).host, "kubelet"));
    return new BootkeelError("cluster.not-ready", `the cluster made no progress in ${patience}: ${reason}`, {
      evidence: crash
        ? [`the kubelet of ${suspect} last ended with: ${crash}`]
        : await connections.withApi((client) => causes(client, workloads, names)).catch(() => []),
      fix: `\`bootkeel gather\` collects every machine's logs. ${MORE_PATIENCE}`,
    });
  };
  const pulls = (): Promise<boolean> =>
    connections.withApi(async (client) =>
      (await Promise.all(workloads.map((each) => isPulling(client, each)))).includes(true),
    );

  for (const reason of [
    whyNodesNotReady,
    whyWorkloadsDown,
    whyKubeletsNotReady,
    ...(desired.cluster.operator ? [whyOperatorNotReady] : []),
  ]) {
    await waitUntil(context, () => withApi(context, reason), giveUp, 200, pulls);
  }
  if (!hasNetwork) return;
  const workers = desired.machines.filter(({ name, role }) => role === "worker" && names.includes(name));
  const asker = onMachine(context, askFrom ?? workers[0]?.name ?? names[0]);
  await waitUntil(context, () => whyDnsNotReady(asker), giveUp);
}

/** After refused pods, a DaemonSet's controller backs off for up to a quarter of an hour. Any edit makes it try at once. */
async function promptDaemonSets(client: KubeClient, daemonSets: readonly KubeObject[]): Promise<void> {
  for (const path of daemonSets.map(objectPath)) {
    const live = await client.get<KubeObject>(path);
    if (!live || !lacksPods(live)) continue;
    await client.mergePatch(path, { metadata: { annotations: { "bootkeel.io/retried": new Date().toISOString() } } });
  }
}

/** So that `kubectl patch` has its object once `apply` has returned. */
async function whyOperatorNotReady(client: KubeClient): Promise<string | undefined> {
  if (!(await client.get(objectPath(STAMP)))) return undefined;
  if ((await client.get<KubeObject>(objectPath(CLUSTER_VERSION)))?.status) return undefined;
  return `the release operator has not reported; see the log of ${UNITS.operator} on a control-plane node`;
}

async function whyDnsNotReady(context: MachineContext<ClusterRun>): Promise<string | undefined> {
  const { desired, host, machine, task } = context;
  const { network } = desired.cluster;
  const service = desired.objects.find(({ kind, metadata }) => kind === "Service" && metadata.name === "kube-dns");
  const address = (service?.spec as { readonly clusterIP: string } | undefined)?.clusterIP ?? "";
  const type = familyOf(listOf(network.serviceCIDR)[0] ?? "") === 4 ? "A" : "AAAA";
  const node = `${desired.release.programs.node.directory}/bin/node`;
  const query = [node, "-e", DNS_QUERY, address, `kubernetes.default.svc.${network.clusterDomain}`, type];
  const { code } = await host.run(quoteAll(query), { signal: task.signal });
  return code === 0
    ? undefined
    : `cluster DNS does not answer ${machine.name} on ${address}: check that machines reach each other's pods`;
}

async function unreadyPods(client: KubeClient): Promise<Pod[]> {
  const pods = await client.list<Pod>("/api/v1/namespaces/kube-system/pods");
  return pods.filter((pod) => !isReady(pod) && !pod.metadata.deletionTimestamp);
}

/** What the workloads that have not rolled out say of themselves, such as a webhook's refusal of their pods. */
async function causes(
  client: KubeClient,
  workloads: readonly KubeObject[],
  nodes: readonly string[],
): Promise<string[]> {
  const explain = async (workload: KubeObject): Promise<string[]> => {
    const live = await client.get<KubeObject>(objectPath(workload));
    const { machine, cause } = live && whyNotRolledOut(live, 0) ? await causeOf(client, live, nodes) : {};
    return cause ? [`${workload.metadata.name}${machine ? ` on ${machine}` : ""}: ${cause}`] : [];
  };
  const own = (await Promise.all(workloads.map(explain))).flat();
  return own.length > 0 ? own : (await unreadyPods(client)).map(describePod);
}

/** A system pod that keeps crashing, or has no image, ends the wait at once. */
async function failOnBrokenPod(
  context: StepContext,
  client: KubeClient,
  workloads: readonly KubeObject[],
  reached: readonly string[],
): Promise<void> {
  for (const pod of await unreadyPods(client)) {
    const workload = workloads.find(({ metadata }) => pod.metadata.name.startsWith(`${metadata.name}-`));
    const container = pod.status?.containerStatuses?.[0];
    const { reason = "", message = "" } = container?.state?.waiting ?? {};
    // A kubelet that started before the API did is still backing off, and then tries the pod again.
    if (message.includes("services have not yet been read")) continue;
    // A machine that this run did not reach, such as a pool's instance, may be fetching the image only now.
    if (!reached.includes(pod.spec.nodeName ?? "") && reason.includes("ImagePull")) continue;
    const crashing = reason === "CrashLoopBackOff" && (container?.restartCount ?? 0) >= 2;
    if (!workload || !(crashing || FAILED_FOR_GOOD.test(reason))) continue;
    // One that the mended workload is about to replace says nothing about the new configuration.
    if (!(await isCurrent(client, pod, workload))) continue;
    const log = await client
      .text(`/api/v1/namespaces/kube-system/pods/${pod.metadata.name}/log?tailLines=500`)
      .catch(() => "");
    throw new BootkeelError(
      crashing ? "component.crashed" : "component.missing-image",
      `${workload.metadata.name} cannot run`,
      {
        where: pod.spec.nodeName,
        evidence: [describePod(pod), ...tellingLines(log.split("\n"))],
        fix: adviceOn(context, workload.metadata.name, pod.spec.nodeName ?? ""),
      },
    );
  }
}

async function isCurrent(client: KubeClient, pod: Pod, workload: KubeObject): Promise<boolean> {
  const live = await client.get<Workload>(objectPath(workload));
  const shape = (spec: Pod["spec"] | undefined): string =>
    JSON.stringify(spec?.containers?.map(({ image, command, args }) => [image, command, args]));
  return shape(live?.spec?.template?.spec) === shape(pod.spec);
}
