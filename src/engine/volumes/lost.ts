import { BootkeelError } from "../../base/errors.ts";
import { quoteAll } from "../../base/shell.ts";
import type { Machine } from "../../config/machine.ts";
import type { KubeClient } from "../../kube/client.ts";
import { withQuery } from "../../kube/paths.ts";
import type { KubeEvent, Node, Pod } from "../../kube/types.ts";
import { type LocalVolume, listLocalVolumes } from "../../kube/volumes/local-volumes.ts";
import { LOCAL_VOLUMES } from "../../render/addons/names.ts";
import type { Finding } from "../health/finding.ts";
import type { Connections } from "../run/connections.ts";

type Reach = Pick<Connections, "withApi" | "host">;

/**
 * The bound volumes that are known to have no data. `machines` are those that answer, and their disks are looked at.
 * For any other node the API is the only witness.
 */
export async function lostVolumes(
  connections: Reach,
  machines: readonly Machine[],
  signal?: AbortSignal,
): Promise<LocalVolume[]> {
  const volumes = (await connections.withApi(listLocalVolumes, signal)).filter(({ bound }) => bound);
  const elsewhere = volumes.filter(({ node }) => !machines.some(({ name }) => name === node));
  const lost: LocalVolume[][] = await Promise.all([
    elsewhere.length > 0 ? connections.withApi((client) => lostByReport(client, elsewhere), signal) : [],
    ...machines.map((machine) => lostOnDisk(connections, machine, volumes, signal)),
  ]);
  return volumes.filter((volume) => lost.some((some) => some.includes(volume)));
}

export function problemOf({ name, claim, node, path, provisioner }: LocalVolume): Finding {
  const startAgain =
    provisioner === LOCAL_VOLUMES.provisioner
      ? `give the claim an empty volume with \`bootkeel apply --allow-volume-loss ${claim}\``
      : `delete the claim and the volume ${name}`;
  return {
    machine: node,
    lostClaim: claim,
    problem: `the claim ${claim} has lost its data`,
    fix: `Put ${path ?? "its disk"} back on ${node}, or ${startAgain}.`,
  };
}

async function lostOnDisk(
  connections: Reach,
  machine: Machine,
  volumes: readonly LocalVolume[],
  signal?: AbortSignal,
): Promise<LocalVolume[]> {
  const here = volumes.filter(({ node, path }) => node === machine.name && path !== undefined);
  if (here.length === 0) return [];
  const script = `for path in ${quoteAll(here.map(({ path }) => path ?? ""))}; do [ -e "$path" ] && echo here || echo gone; done`;
  try {
    const answers = (await connections.host(machine).run(script, { signal })).stdout.split("\n");
    return here.filter((_, index) => answers[index] === "gone");
  } catch (error) {
    // A machine that has stopped answering may well have its data.
    if (error instanceof BootkeelError) return [];
    throw error;
  }
}

/** Its Node is gone, or its kubelet keeps a pod waiting because it cannot find the folder. */
async function lostByReport(client: KubeClient, volumes: readonly LocalVolume[]): Promise<LocalVolume[]> {
  const [nodes, events, pending] = await Promise.all([
    client.list<Node>("/api/v1/nodes"),
    client.list<KubeEvent>(withQuery("/api/v1/events", { fieldSelector: "reason=FailedMount" })),
    client.list<Pod>(withQuery("/api/v1/pods", { fieldSelector: "status.phase=Pending" })),
  ]);
  const waiting = new Set(pending.map(({ metadata }) => metadata.uid));
  const complaints = events.filter(({ involvedObject }) => waiting.has(involvedObject.uid));
  return volumes.filter(
    ({ node, path }) =>
      !nodes.some(({ metadata }) => metadata.name === node) ||
      complaints.some(({ message }) => message?.includes(`path "${path}" does not exist`)),
  );
}
