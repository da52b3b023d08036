import { setTimeout as sleep } from "node:timers/promises";
import { BootkeelError } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { notAmong } from "../../base/named.ts";
import type { Secret } from "../../base/secret.ts";
import type { Stage } from "../../boot/join/bootstrap-config.ts";
import type { ConfigClient } from "../../boot/join/client.ts";
import { machineLabel } from "../../config/machine.ts";
import type { ClusterRun, MachineRun } from "../../engine/actions/context.ts";
import { executorOf, IN_CLUSTER, ON_MACHINE } from "../../engine/actions/index.ts";
import { traitsOf } from "../../engine/actions/traits.ts";
import type { Desired } from "../../engine/desired.ts";
import { gatherFacts } from "../../engine/observe/facts.ts";
import type { MachineFacts } from "../../engine/observed.ts";
import { planSteps } from "../../engine/planner/index.ts";
import { Connections } from "../../engine/run/connections.ts";
import { passGate } from "../../engine/run/gate.ts";
import { runSteps } from "../../engine/run/runner.ts";
import type { Step } from "../../engine/step.ts";
import { hasStatus } from "../../kube/client.ts";
import type { Credentials } from "../../pki/credentials.ts";
import { CLIENT_SIGNER } from "../../render/components/controller-manager.ts";
import { type Setup, unpackedConfig } from "../../render/join/setup.ts";
import type { MachineConfig } from "../../render/machine-config.ts";
import { ETCD_HEALTHCHECK_PAIR, INSTALLER_PAIR, PATHS, type PairPaths } from "../../render/paths.ts";
import { localHost } from "../local-host.ts";
import { artifactSourcesOf } from "./artifact-sources.ts";

const LOST_RACE_MS = 2000;

/**
 * Plans and runs this machine's share of a first install, with the planner and the executor that `apply` uses. So it
 * resumes from whatever it finds, and leaves the same install manifest.
 */
export async function install(
  setup: Setup,
  client: ConfigClient,
  enter: (stage: Stage) => void,
  task: Task,
): Promise<void> {
  const { cluster, clusterId, release, founders = [], control } = setup;
  const config = unpacked(setup);
  const { machine, components } = config;
  const host = localHost(machineLabel(machine));
  const facts = await gatherFacts(host, cluster.etcd.dataDir, task.signal);
  if (isTakenOver(setup, facts)) return;

  const { artifacts, addons } = artifactSourcesOf(setup, client);
  // The other founders are there for etcd's first membership.
  const machines = [machine, ...notAmong(founders, [machine])];
  const share = { configs: [config], objects: control?.objects ?? [], inventory: control?.inventory, addons };
  const desired: Desired = { cluster, clusterId, release, machines, leaving: [], ...share };
  const observed = { machines: { [machine.name]: { reachable: true, facts } } } as const;
  const connections = new Connections({ connect: () => host });
  if (control) Object.assign(connections, { controllers: [machine], credentials: credentialsIn(config) });
  const run = { desired, observed, connections, artifacts, stateCopy: control?.stateCopy, lock: undefined };
  const runsEtcd = components.some(({ name }) => name === "etcd");

  const execute = executorOf<MachineRun & ClusterRun>({
    ...ON_MACHINE,
    ...IN_CLUSTER,
    async awaitHealthy(context, action) {
      if (runsEtcd && action.components.some((name) => name === "etcd" || name === "kube-apiserver")) enter("etcd");
      if (action.components.includes("kube-apiserver")) {
        // After a restart etcd is running already, and the plan no longer waits for its quorum.
        if (runsEtcd) await ON_MACHINE.awaitHealthy(context, { ...action, components: ["etcd"] });
        enter("api");
      }
      await ON_MACHINE.awaitHealthy(context, action);
    },
    applyObjects: (context, action) =>
      IN_CLUSTER.applyObjects(context, action).catch(async (error: unknown) => {
        // Of controllers that make a Service with a fixed address at the same moment, all but one are told it is taken.
        if (!hasStatus(error, 409, 422)) throw error;
        await sleep(LOST_RACE_MS);
        await IN_CLUSTER.applyObjects(context, action);
      }),
  });
  async function performHere(step: Step, stepTask: Task): Promise<void> {
    const { site, waits } = traitsOf(step.action);
    if (site === "cluster") {
      // Only a controller has the installer's rights in the API.
      if (!control) return;
      enter(waits ? "pods" : "manifests");
    }
    await passGate({ ...run, step, task: stepTask });
    await execute(run, step, stepTask);
  }

  enter("programs");
  try {
    await runSteps(planSteps(desired, observed).steps, performHere, task);
  } finally {
    await connections.close();
  }
}

/** `apply` has reached the machine meanwhile, and what was fetched before that is out of date. */
function isTakenOver({ clusterId, config, control }: Setup, { record, running }: MachineFacts): boolean {
  if (record && record.clusterId !== clusterId) {
    throw new BootkeelError("machine.other-cluster", `this machine belongs to another cluster, ${record.cluster}`, {
      fix: "Erase its disk, and start it anew.",
    });
  }
  const changed = config.components.some(({ name, revision }) => (running[name] ?? revision) !== revision);
  return changed || (record?.generation ?? 0) > (control?.stateCopy.generation ?? 0);
}

function unpacked({ config, texts }: Setup): MachineConfig {
  return unpackedConfig(config, ({ path, sha256 }) => {
    const text = texts[sha256];
    if (text === undefined) throw new TypeError(`the setup lacks ${path}`);
    return text;
  });
}

/** As much as `Connections` needs to reach the API and etcd, and to make the installer's first binding. */
function credentialsIn({ components }: MachineConfig): Pick<Credentials, "authority" | "leaf"> {
  const files = new Map(components.flatMap(({ files }) => files.map(({ path, content }) => [path, content] as const)));
  const pair = ({ cert, key }: PairPaths) => ({ cert: files.get(cert) as string, key: files.get(key) as Secret });
  return {
    authority: (name) => ({
      bundle: files.get(name === "etcd" ? PATHS.etcdCa : PATHS.ca) as string,
      signer: pair(CLIENT_SIGNER),
    }),
    leaf: (id) => pair(id === "installer" ? INSTALLER_PAIR : ETCD_HEALTHCHECK_PAIR),
  };
}
