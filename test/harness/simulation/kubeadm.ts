import type { JsonObject } from "../../../src/base/json.ts";
import { Secret } from "../../../src/base/secret.ts";
import { desiredComponent, type MachineContext } from "../../../src/engine/actions/context.ts";
import { KUBEADM_COMPONENTS } from "../../../src/engine/adopt/kubeadm-machine.ts";
import { DNS_OBJECTS, PROXY_OBJECTS, RETIRED_OBJECTS } from "../../../src/engine/adopt/kubeadm-objects.ts";
import { KUBEADM_REVISION } from "../../../src/engine/machine/scripts.ts";
import { BLANK_FACTS, type MachineFacts } from "../../../src/engine/observed.ts";
import { objectPath } from "../../../src/kube/paths.ts";
import { withFormerProviders } from "../../../src/pki/encryption.ts";
import type { ComponentName } from "../../../src/render/machine-config.ts";
import { PATHS, UNITS } from "../../../src/render/paths.ts";
import type { StateFolder } from "../../../src/state/folder.ts";
import { stage } from "./stage.ts";
import { keysOf, type Process, type SimulatedMachine, serves, settle, type World } from "./world.ts";

/** Stand-ins for kubeadm's objects, each of which says whose it is. */
export const KUBEADM_OBJECTS = [...PROXY_OBJECTS, ...DNS_OBJECTS, ...RETIRED_OBJECTS].map((reference) => ({
  ...reference,
  data: { by: "kubeadm" },
}));
const PROXY = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy";

/** Makes an installed cluster into one that kubeadm runs with the same CAs, and its state into what `adopt` writes. */
export async function handToKubeadm(world: World, state: StateFolder, providers: JsonObject[]): Promise<void> {
  const { pki, record } = state;
  if (!pki || !record.installed) throw new Error("the cluster is not installed");
  for (const machine of Object.values(world.machines)) {
    const processes = KUBEADM_COMPONENTS.flatMap((name): [ComponentName, Process][] => {
      const process = machine.running[name];
      return process ? [[name, { ...process, revision: KUBEADM_REVISION, encryptionKeys: keysOf(providers) }]] : [];
    });
    machine.kubeadm = { processes: Object.fromEntries(processes), digest: "as read", hasCopy: false, hasProxy: true };
    leave(machine);
  }
  for (const path of Object.keys(world.objects)) if (!path.startsWith("/api/v1/nodes/")) delete world.objects[path];
  for (const object of KUBEADM_OBJECTS) world.objects[objectPath(object)] = structuredClone(object);
  const adoption = {
    stage: "machines",
    kubernetes: record.installed.kubernetes,
    digests: Object.fromEntries(record.machines.map(({ name }) => [name, "as read"])),
    undoableUntil: new Date(Date.now() + 86_400_000).toISOString(),
  } as const;
  const former = {
    providers: Secret.of(JSON.stringify(providers)),
    objects: Secret.of(JSON.stringify(KUBEADM_OBJECTS)),
    use: "write",
  } as const;
  const adopted = { ...record, adoption, confinedFromStart: undefined };
  await state.save({ pki: withFormerProviders(pki, former), record: adopted });
}

export function isKubeadms(process: Process | undefined): boolean {
  return process?.revision === KUBEADM_REVISION;
}

/** As the script that observes has it: kubeadm's processes count as running only once the machine is claimed. */
export function withKubeadmFacts({ kubeadm, running, installed }: SimulatedMachine, facts: MachineFacts): MachineFacts {
  if (!kubeadm || (facts.record && !kubeadm.hasCopy)) return facts;
  const names = KUBEADM_COMPONENTS.filter((name) => kubeadm.processes[name]);
  const seen = facts.record
    ? { files: {}, changed: names.filter((name) => !isKubeadms(installed[name])).map(definitionOf) }
    : { digest: kubeadm.digest, files: Object.fromEntries(names.map((name) => [definitionOf(name), ""])), changed: [] };
  return {
    ...facts,
    running: facts.record ? facts.running : {},
    kubeadm: { ...seen, running: names.filter((name) => isKubeadms(running[name])) },
  };
}

/** Gives false for an action that has more to do, or is not a takeover's. */
export async function simulateTakeover(context: MachineContext, machine: SimulatedMachine): Promise<boolean> {
  const { action } = context.step;
  const { kubeadm } = machine;
  if (!kubeadm) return false;
  switch (action.kind) {
    case "claimFromKubeadm":
      kubeadm.hasCopy = true;
      return false;
    case "forgetKubeadm":
      kubeadm.hasCopy = false;
      return true;
    case "takeProxy":
    case "swapProxy":
      refuseStuckPods([machine]);
      kubeadm.hasProxy = (stage.world.objects[PROXY]?.data as JsonObject | undefined)?.by === "kubeadm";
      return true;
    case "giveBack":
      if (!kubeadm.hasCopy) throw new Error(`${machine.name} has no copy of kubeadm's files`);
      for (const name of action.components) {
        const file = { sha256: KUBEADM_REVISION, mode: 0o600, secret: false };
        machine.disk.files = { ...machine.disk.files, [definitionOf(name)]: file };
        machine.installed[name] = kubeadm.processes[name];
        stage.moment(`${machine.name} has kubeadm's files of ${name}`);
        delete machine.running[name];
        stage.moment(`${machine.name} has stopped ${name}`);
        if (desiredComponent(context, name).runtime.kind === "unit") machine.running[name] = machine.installed[name];
        // Steps that the plan lets overlap do overlap.
        await new Promise(setImmediate);
        settle(stage.world);
        if (!machine.running[name]) throw new Error(`${name} does not start on ${machine.name}`);
      }
      return true;
    case "leaveToKubeadm": {
      const [taken] = KUBEADM_COMPONENTS.filter(
        (name) => kubeadm.processes[name] && !isKubeadms(machine.running[name]),
      );
      if (taken) throw new Error(`${machine.name} was left with Bootkeel's ${taken}`);
      kubeadm.hasCopy = false;
      leave(machine);
      return true;
    }
    default:
      return false;
  }
}

/** No pod is replaced unless a controller manager and its machine's kubelet reach the API. */
export function refuseStuckPods(machines: readonly SimulatedMachine[]): void {
  const { world } = stage;
  settle(world);
  const servers = Object.values(world.machines).filter((machine) => serves(world, machine));
  const works = (machine: SimulatedMachine): boolean => calls(machine.running["kube-controller-manager"], machine);
  if (!servers.some(works)) throw new Error("pods are awaited while no controller manager reaches the API");
  const [lost] = machines.filter(({ running }) => !servers.some((server) => calls(running.kubelet, server)));
  if (lost) throw new Error(`pods are awaited while ${lost.name}'s kubelet does not reach the API`);
}

/** Bootkeel's components call 127.0.0.1, which kubeadm's certificates do not name. */
export function calls(client: Process | undefined, server: SimulatedMachine): boolean {
  return client !== undefined && (isKubeadms(client) || !isKubeadms(server.running["kube-apiserver"]));
}

function leave(machine: SimulatedMachine): void {
  machine.disk = { ...structuredClone(BLANK_FACTS), arch: "amd64" };
  machine.installed = { containerd: machine.installed.containerd, ...machine.kubeadm?.processes };
  machine.running = { ...machine.installed };
}

function definitionOf(name: ComponentName): string {
  return name === "kubelet" ? `${PATHS.units}/${UNITS.kubelet}` : `${PATHS.manifests}/${name}.yaml`;
}
