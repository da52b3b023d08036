import pLimit from "p-limit";
import { messageOf } from "../../base/errors.ts";
import type { Cluster } from "../../config/cluster.ts";
import type { Machine } from "../../config/machine.ts";
import type { KubeClient } from "../../kube/client.ts";
import { waitingReboots } from "../../kube/drain/cordon.ts";
import { isCordonedByUs } from "../../kube/drain.ts";
import { isReady, type Node } from "../../kube/types.ts";
import { PORTS } from "../../render/ports.ts";
import { FAN_OUT } from "../observe/index.ts";
import { BLANK_FACTS, factsOf, type Observed } from "../observed.ts";
import type { Connections } from "../run/connections.ts";
import { lostVolumes, problemOf } from "../volumes/lost.ts";
import type { Finding } from "./finding.ts";
import { whyKubeletSilent } from "./kubelet.ts";
import { lastWords, withLastWords } from "./last-words.ts";
import { networkFindings } from "./network.ts";
import { podFindings } from "./pods.ts";
import { workloadFindings } from "./workloads.ts";

export interface Patient {
  readonly cluster: Cluster;
  readonly connections: Connections;
  /** Of an API server that is ready. */
  readonly client: KubeClient;
  readonly nodes: readonly Node[];
  /** Those that answer. */
  readonly machines: readonly Machine[];
  readonly observed: Pick<Observed, "machines">;
  /** A run is at work, so its cordons are not left over. */
  readonly isLocked: boolean;
  readonly signal: AbortSignal;
}

/** What a cluster whose API answers still fails to do. It only reads. */
export async function clusterFindings(patient: Patient): Promise<Finding[]> {
  const { cluster, connections, client, nodes, machines, observed, isLocked, signal } = patient;
  const ready = new Set(nodes.filter(isReady).map(({ metadata }) => metadata.name));
  const onNode = async (machine: Machine): Promise<Finding[]> => {
    const { name } = machine;
    const facts = factsOf(observed, name) ?? BLANK_FACTS;
    const fix = `See \`bootkeel logs kubelet ${name}\`, and check that control-plane nodes reach its port ${PORTS.kubelet}.`;
    const contact = whyKubeletSilent(client, name).then(async (problem) =>
      problem ? [{ problem: withLastWords(problem, await lastWords(connections.host(machine), "kubelet")), fix }] : [],
    );
    const parts = await Promise.all([
      orUnknown("its kubelet", contact),
      orUnknown("its Services", networkFindings(connections.host(machine), name, cluster)),
      orUnknown("its files", podFindings(connections.host(machine), cluster, facts)),
    ]);
    return parts.flat().map((finding) => ({ ...finding, machine: name }));
  };
  const lost = lostVolumes(connections, machines, signal).then((volumes) => volumes.map(problemOf));
  const [workloads, volumes, own] = await Promise.all([
    orUnknown("The system workloads", workloadFindings(client, cluster, nodes)),
    orUnknown("The volumes", lost),
    pLimit(FAN_OUT).map(
      machines.filter(({ name }) => ready.has(name)),
      onNode,
    ),
  ]);
  const cordons = (isLocked ? [] : nodes.filter(isCordonedByUs)).map(({ metadata }) => ({
    machine: metadata.name,
    problem: "a run that stopped has left it cordoned",
    fix: "`bootkeel apply` lifts the cordon.",
  }));
  const reboots = waitingReboots(nodes).map((problem) => ({ problem, tolerated: true }));
  return [...workloads, ...own.flat(), ...volumes, ...cordons, ...reboots];
}

/** What cannot be looked at is not known to work. */
function orUnknown(what: string, findings: Promise<Finding[]>): Promise<Finding[]> {
  return findings.catch((error: unknown) => [{ problem: `${what} could not be checked: ${messageOf(error)}` }]);
}
