import type { Task } from "../../base/events.ts";
import { claimFromKubeadm, forgetKubeadm, giveBack, leaveToKubeadm } from "../adopt/machine-actions.ts";
import { putBackObjects, retireKubeadm, takeObjects } from "../adopt/object-actions.ts";
import { swapProxy, takeProxy } from "../adopt/swap-proxy.ts";
import { adoptSnapshot, forgetOldMachines, halt, stageSnapshot } from "../backup/restore-actions.ts";
import { cacheArtifacts } from "../join/actions.ts";
import { deleteEmptyProxyChains } from "../machine/proxy-chains.ts";
import { awaitMountedCopies, awaitPublishedBundle, withdrawOldAuthorities } from "../rotate/authorities.ts";
import { requireNewInstances } from "../rotate/instances.ts";
import { forgetServingCertificate, settleKubelet } from "../rotate/kubelets.ts";
import { replacePods } from "../rotate/pods.ts";
import { reissueTokenSecrets, rewriteSecrets } from "../rotate/secrets.ts";
import { awaitHosted, awaitRequiredPods, dropCheckpoints, host, park, unpivot } from "../self-hosting/actions.ts";
import { awaitControlPlane, runCheckpoints } from "../self-hosting/recovery.ts";
import type { AddonAction, CloudAction, Step } from "../step.ts";
import { renewClaim } from "../volumes/renew.ts";
import { importAddonImages, importImages, installPrograms } from "./artifacts.ts";
import { awaitCluster } from "./await-cluster.ts";
import { hook, record } from "./claim.ts";
import { prune, reconnectKubelet } from "./components.ts";
import {
  type ClusterRun,
  type MachineRun,
  onMachine,
  type Run,
  type StepContext,
  type WorkstationRun,
} from "./context.ts";
import { addLearner, defragmentEtcd, liftEtcdAlarms, promoteLearner, removeMember } from "./etcd.ts";
import { awaitEvicted, awaitNode, cordon, deleteNode, drain, removeMachine, uncordon } from "./nodes.ts";
import { deleteObjects, shapeNodes, sweepAndApply } from "./objects.ts";
import { reboot, runCommand } from "./reboot.ts";
import { awaitStarted, roll, start } from "./roll.ts";
import { setAsideEtcdData, stopServing } from "./stop.ts";
import type { ActionKind, ActionOf, KindAt } from "./traits.ts";

export type Execute<Own extends Run> = (run: Own, step: Step, task: Task) => Promise<void>;

/** Every action is safe to repeat, and to cut short. */
export type Executors<Kinds extends ActionKind, Own extends Run> = {
  readonly [Kind in Kinds]: (context: StepContext<Own>, action: ActionOf<Kind>) => Promise<void>;
};

const addonAction = async (context: StepContext<ClusterRun>, action: AddonAction): Promise<void> =>
  (await import("../addons/actions.ts")).performAddonAction(context, action);

/** Its waits know nothing of steps, so their progress is given this step's id. */
async function cloudAction({ cloud, step, task }: StepContext<WorkstationRun>, action: CloudAction): Promise<void> {
  if (!cloud) throw new TypeError(`the step ${step.id} needs a cloud`);
  await cloud(action, {
    ...task,
    emit: (event) => task.emit(event.type === "progress" ? { ...event, id: step.id } : event),
  });
}

export const ON_MACHINE: Executors<KindAt<"machine">, MachineRun> = {
  runCommand: (context, { command }) => runCommand(onMachine(context), command),
  record: (context) => record(onMachine(context)),
  hook: (context, { when }) => hook(onMachine(context), when),
  installPrograms: (context, { programs }) => installPrograms(onMachine(context), programs),
  importImages: (context, { images }) => importImages(onMachine(context), images),
  importAddonImages: (context, { images }) => importAddonImages(onMachine(context), images),
  keepStock: (context, { add, remove }) => cacheArtifacts(onMachine(context), add, remove),
  start: (context, { components }) => start(onMachine(context), components),
  awaitHealthy: (context, { components }) => awaitStarted(onMachine(context), components),
  roll: (context, { components, newKubelet }) => roll(onMachine(context), components, newKubelet),
  reconnectKubelet: (context) => reconnectKubelet(onMachine(context)),
  tidy: (context, action) => prune(onMachine(context), action),
  stopServing: (context) => stopServing(onMachine(context)),
  halt: (context, { components }) => halt(onMachine(context), components),
  sweepProxyChains: (context) =>
    deleteEmptyProxyChains(context.connections, [onMachine(context).machine], context.task),
  setAsideEtcdData: (context) => setAsideEtcdData(onMachine(context)),
  adoptSnapshot: (context) => adoptSnapshot(onMachine(context)),
  unhost: (context, action) => unpivot(onMachine(context), action),
  host: (context) => host(onMachine(context)),
  awaitHosted: (context) => awaitHosted(onMachine(context)),
  park: (context) => park(onMachine(context)),
  dropCheckpoints: (context) => dropCheckpoints(onMachine(context)),
  runCheckpoints: (context) => runCheckpoints(onMachine(context)),
  forgetServingCertificate: (context) => forgetServingCertificate(onMachine(context)),
};

export const IN_CLUSTER: Executors<KindAt<"cluster">, ClusterRun> = {
  addLearner: (context, { peerURL }) => addLearner(onMachine(context), peerURL),
  promoteLearner: (context, { peerURL }) => promoteLearner(onMachine(context), peerURL),
  removeMember: (context, { peerURL }) => removeMember(context, peerURL),
  defragmentEtcd: (context) => defragmentEtcd(onMachine(context)),
  liftEtcdAlarms,
  applyObjects: sweepAndApply,
  deleteObjects: (context, { objects }) => deleteObjects(context, objects),
  awaitCluster: (context, { names }) => awaitCluster(context, names),
  shapeNodes: (context, { names }) => shapeNodes(context, names),
  cordon,
  drain,
  awaitEvicted,
  uncordon,
  awaitNode: (context, { kubernetes }) => awaitNode(onMachine(context), kubernetes),
  renewClaim,
  deleteNode,
  forgetOldMachines,
  applyAddon: addonAction,
  awaitAddon: addonAction,
  pruneAddons: addonAction,
  awaitRequiredPods,
  awaitControlPlane,
};

const ON_WORKSTATION: Executors<KindAt<"workstation">, WorkstationRun> = {
  startMachines: ({ platform, desired, task }, { names }) =>
    platform.start(
      desired.machines.filter(({ name }) => names.includes(name)),
      task,
    ),
  runOpenTofu: cloudAction,
  awaitController: cloudAction,
  addGroups: cloudAction,
  awaitGroup: cloudAction,
  cordonGroup: cloudAction,
  deleteGroup: cloudAction,
  nameInstances: cloudAction,
  forgetEndedInstances: cloudAction,
  removeMachine: (context, { reachable }) => removeMachine(onMachine(context), reachable),
  reboot: (context) => reboot(onMachine(context)),
  stageSnapshot: (context, action) => stageSnapshot(onMachine(context), action),
  settleKubelet: (context) => settleKubelet(onMachine(context)),
  awaitPublishedBundle,
  awaitMountedCopies,
  replacePods,
  rewriteSecrets,
  reissueTokenSecrets,
  withdrawOldAuthorities,
  requireNewInstances,
  claimFromKubeadm: (context) => claimFromKubeadm(onMachine(context)),
  retireKubeadm,
  takeObjects: (context, { objects }) => takeObjects(context, objects),
  takeProxy: (context) => takeProxy(onMachine(context)),
  forgetKubeadm: (context) => forgetKubeadm(onMachine(context)),
  putBackObjects: (context, { objects, holdsPods }) => putBackObjects(context, objects, holdsPods),
  swapProxy: (context) => swapProxy(onMachine(context)),
  giveBack: (context, { components }) => giveBack(onMachine(context), components),
  leaveToKubeadm: (context) => leaveToKubeadm(onMachine(context)),
  backUp: async ({ task, backUp }) => task.emit({ type: "notice", message: `Saved a backup as ${await backUp()}.` }),
};

/** For steps that have passed the gate. */
export function executorOf<Own extends Run>(executors: Partial<Executors<ActionKind, Own>>): Execute<Own> {
  return async (run, step, task) => {
    const executor = executors[step.action.kind];
    if (!executor) throw new TypeError(`the step ${step.id} cannot be run here`);
    await executor({ ...run, step, task }, step.action as never);
  };
}

export const execute: Execute<WorkstationRun> = (...args) =>
  executorOf<WorkstationRun>({ ...ON_MACHINE, ...IN_CLUSTER, ...ON_WORKSTATION })(...args);
