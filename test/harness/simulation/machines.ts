import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { backupName } from "../../../src/backup/names.ts";
import { sha256 } from "../../../src/base/digest.ts";
import { BootkeelError } from "../../../src/base/errors.ts";
import { deliveryOf } from "../../../src/engine/actions/components.ts";
import {
  desiredComponent,
  type MachineContext,
  onMachine,
  type StepContext,
  type WorkstationRun,
} from "../../../src/engine/actions/context.ts";
import { type Desired, digestOf } from "../../../src/engine/desired.ts";
import { openMachineRecord } from "../../../src/engine/machine/formats.ts";
import { BLANK_FACTS, type MachineFacts } from "../../../src/engine/observed.ts";
import type { ComponentChange } from "../../../src/engine/step.ts";
import type { Host } from "../../../src/host/host.ts";
import { minorsBetween } from "../../../src/release/upgrades.ts";
import type { Component, ComponentName } from "../../../src/render/machine-config.ts";
import { PATHS } from "../../../src/render/paths.ts";
import { nodesOf } from "./harm.ts";
import { refuseStuckPods, simulateTakeover, withKubeadmFacts } from "./kubeadm.ts";
import { machineAt, stage } from "./stage.ts";
import { hasQuorum, memberAt, processOf, type SimulatedMachine, serves, settle } from "./world.ts";

/** How many turns the other steps get while one waits. */
const TURNS = 200;

export function blankMachine(name: string, peerURL: string): SimulatedMachine {
  const disk = { ...structuredClone(BLANK_FACTS), arch: "amd64" as const };
  return { name, peerURL, up: true, boots: 1, cutOff: false, disk, installed: {}, running: {} };
}

export async function gatherFacts({ label }: Host): Promise<MachineFacts> {
  const { disk, running, data, recordText } = machineAt(label);
  const record = recordText === undefined ? disk.record : openMachineRecord(recordText, label);
  const revisions = Object.entries(running).map(([name, { revision }]) => [name, revision]);
  return withKubeadmFacts(machineAt(label), {
    ...structuredClone({ ...disk, record }),
    running: Object.fromEntries(revisions),
    hasEtcdData: data !== undefined,
  });
}

export function resetMachine(machine: SimulatedMachine): void {
  machine.running = {};
  stage.moment(`${machine.name} is half wiped`);
  stage.world.machines[machine.name] = blankMachine(machine.name, machine.peerURL);
}

export function saveBackup({ cluster, clusterId, release }: Desired, stateDirectory: string): string {
  const folder = join(stateDirectory, "backups", `before-${release.kubernetes}`);
  const path = join(folder, backupName({ cluster: cluster.name, clusterId }, new Date()));
  mkdirSync(folder, { recursive: true });
  writeFileSync(path, "");
  stage.world.backups.push(release.kubernetes);
  return path;
}

async function awaitHealthy({ host }: MachineContext, { name, runtime }: Component): Promise<void> {
  for (let turn = 0; turn < TURNS; turn++) {
    settle(stage.world);
    const machine = machineAt(host.label);
    const check = { etcd: hasQuorum, "kube-apiserver": serves }[String(name)];
    if (runtime.kind === "files" || (machine.running[name] && (check?.(stage.world, machine) ?? true))) return;
    await new Promise(setImmediate);
  }
  throw new BootkeelError("component.unhealthy", `${name} made no progress`, { where: host.label });
}

/** Does to the world what an action's scripts do to a machine. Gives false for an action that needs no stand-in. */
export async function simulate(step: StepContext<WorkstationRun>): Promise<boolean> {
  const { action } = step.step;
  if (action.kind === "awaitCluster") {
    for (const name of action.names) {
      const context = onMachine(step, name);
      await awaitHealthy(context, desiredComponent(context, "kubelet"));
    }
    return true;
  }
  if (action.kind === "awaitControlPlane") {
    if (!step.desired.machines.every(({ name }) => serves(stage.world, machineAt(name)))) throw new Error("no API");
    return true;
  }
  const setsObjects = action.kind === "takeObjects" || action.kind === "putBackObjects";
  if (setsObjects && action.objects.some(({ kind }) => kind === "Deployment"))
    refuseStuckPods(Object.values(stage.world.machines).filter(({ up }) => up));
  if (action.kind === "startMachines") return action.names.every((name) => machineAt(name));
  if (step.step.machine === undefined || !stage.world.machines[step.step.machine]?.up) return false;
  const context = onMachine(step);
  const { desired, stateCopy } = context;
  const machine = machineAt(context.host.label);
  const { disk } = machine;
  if (await simulateTakeover(context, machine)) return true;
  switch (action.kind) {
    case "claimFromKubeadm":
    case "record": {
      const isController = context.machine.role === "control-plane" && stateCopy !== undefined;
      if (isController) disk.stateCopyDigest = sha256(stateCopy.text);
      stage.moment(`${machine.name} has the state's copy and not its record`);
      const identity = { clusterId: desired.clusterId, cluster: desired.cluster.name, machine: machine.name };
      disk.record = { version: 1, ...identity, ...(isController && { generation: stateCopy.generation }) };
      return true;
    }
    case "installPrograms":
      inHalves(
        action.programs,
        (name) => (disk.programs = [...disk.programs, desired.release.programs[name].directory]),
      );
      return true;
    case "keepStock":
      disk.stock = [
        ...(disk.stock ?? []).filter((id) => !action.remove.includes(id)),
        ...action.add.map(({ id }) => id),
      ];
      return true;
    case "importImages":
      inHalves(action.images, (name) => (disk.images = [...disk.images, desired.release.images[name].storeName]));
      return true;
    case "start":
      await deliver(context, machine, action.components);
      return true;
    case "awaitHealthy":
      for (const name of action.components) await awaitHealthy(context, desiredComponent(context, name));
      return true;
    case "roll":
      for (const change of action.components) {
        await deliver(context, machine, [change]);
        await awaitHealthy(context, desiredComponent(context, change.name));
      }
      return true;
    case "tidy":
      disk.files = Object.fromEntries(Object.entries(disk.files).filter(([path]) => !action.files.includes(path)));
      disk.programs = disk.programs.filter((path) => !action.programs.includes(path));
      stage.moment(`${machine.name} is half tidied`);
      disk.images = disk.images.filter((name) => !action.images.includes(name));
      return true;
    case "hook":
      disk.hookPending = action.when === "before";
      return true;
    case "stopServing":
      removePods(machine, ["kube-controller-manager", "kube-scheduler", "kube-apiserver"]);
      return true;
    case "setAsideEtcdData":
      removePods(machine, ["etcd"]);
      machine.data = undefined;
      return true;
    case "stageSnapshot":
      machine.staged = JSON.parse(readFileSync(action.snapshot.path, "utf8"));
      return true;
    case "halt":
      for (const name of action.components) delete machine.running[name];
      removePods(
        machine,
        action.components.filter((name) => machine.installed[name]?.isPod),
      );
      return true;
    case "adoptSnapshot":
      stage.world.objects = machine.staged ?? {};
      Object.assign(machine, { staged: undefined, data: memberAt(stage.world, machine)?.id });
      return true;
    case "settleKubelet":
      await awaitHealthy(context, desiredComponent(context, "kubelet"));
      return true;
    case "unhost":
    case "runCheckpoints":
      delete machine.running.kubelet;
      stage.moment(`${machine.name} has stopped its kubelet`);
      machine.running.kubelet = machine.installed.kubelet;
      settle(stage.world);
      // A recovery's script still goes to the host, where a test can make it fail.
      return action.kind === "unhost" && !action.withoutApi;
    case "reboot":
      machine.running = {};
      stage.moment(`${machine.name} is rebooting`);
      boot(machine);
      return true;
    default:
      return false;
  }
}

export function boot(machine: SimulatedMachine): void {
  machine.up = true;
  machine.boots++;
  machine.running = Object.fromEntries(Object.entries(machine.installed).filter(([, { isPod }]) => !isPod));
  settle(stage.world);
}

function inHalves<T>(items: readonly T[], add: (item: T) => unknown): void {
  for (const [index, item] of items.entries()) {
    if (index === Math.ceil(items.length / 2)) stage.moment(`half of ${items} have arrived`);
    add(item);
  }
}

async function deliver(
  context: MachineContext,
  machine: SimulatedMachine,
  changes: readonly ComponentChange[],
): Promise<void> {
  const { kubernetes } = context.desired.release;
  const deliveries = changes.map((change) => deliveryOf(context, change));
  for (const { component, change, files } of deliveries) {
    const written = files.map((file) => [file.path, { sha256: digestOf(file), mode: file.mode, secret: false }]);
    machine.disk.files = { ...machine.disk.files, ...Object.fromEntries(written) };
    if (change.bootstrap) machine.disk.etcdBootstrap = change.bootstrap;
    if (component.runtime.kind !== "files") machine.installed[component.name] = processOf(component, kubernetes);
  }
  stage.moment(`${machine.name} has the files of ${changes.map(({ name }) => name)}`);
  for (const { component, change } of deliveries.filter((each) => each.change.how !== "update")) {
    const { name } = component;
    refuseUnprepared(machine, name, kubernetes);
    delete machine.running[name];
    if (change.how === "restart") stage.moment(`${machine.name} has stopped ${name}`);
    if (component.runtime.kind === "unit") machine.running[name] = machine.installed[name];
  }
  // Steps that the plan lets overlap do overlap.
  await new Promise(setImmediate);
}

function refuseUnprepared(machine: SimulatedMachine, name: ComponentName, kubernetes: string): void {
  const { world } = stage;
  const was = machine.running[name]?.kubernetes ?? kubernetes;
  if (!world.inService || minorsBetween(was, kubernetes) === 0) return;
  if (name === "kube-apiserver" && !world.backups.includes(kubernetes))
    throw new Error("an upgrade began with no backup");
  const nodes = nodesOf(world);
  const drained =
    nodes.length === 1 || nodes.find(({ metadata }) => metadata.name === machine.name)?.spec?.unschedulable;
  if (name === "kubelet" && !drained) throw new Error(`${machine.name}'s kubelet was upgraded under its pods`);
}

function removePods(machine: SimulatedMachine, names: readonly ComponentName[]): void {
  const manifests = names.map((name) => `${PATHS.manifests}/${name}.yaml`);
  machine.disk.files = Object.fromEntries(
    Object.entries(machine.disk.files).filter(([path]) => !manifests.includes(path)),
  );
  for (const name of names) delete machine.installed[name];
  stage.moment(`${machine.name} has lost the manifests of ${names}`);
  settle(stage.world);
}
