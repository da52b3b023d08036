import { posix } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { BootkeelError, messageOf } from "../../base/errors.ts";
import { namesOf } from "../../base/named.ts";
import { allOf } from "../../base/promises.ts";
import { quote } from "../../base/shell.ts";
import { runChecked } from "../../host/checked.ts";
import type { Component, ComponentName, MachineFile } from "../../render/machine-config.ts";
import { UNITS } from "../../render/paths.ts";
import { HOSTABLE } from "../../render/self-hosting/names.ts";
import { probe } from "../health/probes.ts";
import { PREVIOUS } from "../machine/install-manifest.ts";
import { KUBEADM_REVISION, TAKE_TURN } from "../machine/scripts.ts";
import { factsOf } from "../observed.ts";
import { runsAsRendered } from "../self-hosting/facts.ts";
import type { ComponentChange } from "../step.ts";
import { noteAbilities } from "./abilities.ts";
import { type Delivery, deliver, deliveryOf, restartUnit, startStamp } from "./components.ts";
import { desiredComponent, type MachineContext, runOn } from "./context.ts";
import { awaitHealthy, inspectorOf } from "./health.ts";
import { awaitExitScript, cutWatchesScript, handOver, processesOf } from "./stop.ts";

const API = "kube-apiserver";
const STOPPING_ORDER: readonly ComponentName[] = ["kube-controller-manager", "kube-scheduler", API, "etcd", "balancer"];
const HOLD_MS = 1000;
/** How long the kubelet may take to act on a manifest that differs in nothing but what a hand changed. */
const KUBELET_REACTION_MS = 2000;
/** After this, what a killed run kept aside is too old to be trusted as the last good configuration. */
const PREVIOUS_MINUTES = 24 * 60;
const COMPARABLE_COMMANDS: readonly ComponentName[] = ["etcd", ...HOSTABLE];

export async function start(context: MachineContext, changes: readonly ComponentChange[]): Promise<void> {
  const deliveries = changes.map((change) => deliveryOf(context, change));
  await deliver(context, deliveries);
  // Without its CRI it still imports images, and the fault would be blamed on the first pod.
  const startsRuntime = changes.some(({ name, how }) => name === "containerd" && how === "start");
  if (startsRuntime && (await probe(context.connections, context.machine, "containerd"))) {
    await awaitHealthy(context, desiredComponent(context, "containerd"));
  }
}

/** Units go in turn, since each runs the next. Pods go together. */
export async function roll(
  context: MachineContext,
  changes: readonly ComponentChange[],
  newKubelet = false,
): Promise<void> {
  const deliveries = changes.map((change) => deliveryOf(context, change));
  const pods = deliveries.filter(({ component }) => component.runtime.kind === "staticPod");
  for (const unit of deliveries.filter((each) => !pods.includes(each))) {
    if (newKubelet && unit.component.name === "kubelet") await upgradeKubelet(context, unit);
    else await restart(context, [unit]);
  }
  if (pods.length > 0) await restart(context, pods);
}

/** For components that were started, and not restarted. A killed roll may have left their last good files aside. */
export async function awaitStarted(context: MachineContext, names: readonly ComponentName[]): Promise<void> {
  const components = names.map((name) => desiredComponent(context, name));
  const inspect = inspectorOf(context, components);
  for (const component of components) {
    await orPutBack(context, component, () => awaitHealthy(context, component, {}, () => inspect(component)));
  }
}

/**
 * A kubelet of another version can give static pods other ids, and then kills and replaces them some seconds after it
 * looks healthy. So they are stopped beforehand, in good order, and whatever runs afterwards is the new kubelet's.
 */
async function upgradeKubelet(context: MachineContext, kubelet: Delivery): Promise<void> {
  const running = factsOf(context.observed, context.machine.name)?.running ?? {};
  const own = context.desired.configs.find(({ machine }) => machine === context.machine)?.components ?? [];
  const pods = STOPPING_ORDER.flatMap((name) => own.filter((each) => each.name === name && name in running));
  const stops = pods.map(
    (pod) => `pids=$(marked '${pod.name}:.*' | cut -d ' ' -f 1); kill -TERM $pids 2> /dev/null || :
${awaitExitScript(["$pids"])}
: > ${startStamp(pod)}`,
  );
  await restart(context, [kubelet], [`systemctl stop ${UNITS.kubelet}`, ...stops].join("\n"));
  for (const pod of pods.toReversed()) await awaitAnyRevision(context, pod);
}

async function restart(context: MachineContext, deliveries: readonly Delivery[], first = ""): Promise<void> {
  const includes = (name: ComponentName): boolean => deliveries.some(({ component }) => component.name === name);
  const apiFirst = includes("etcd") && context.machine.role === "control-plane" && (await isWell(context, API));
  const abilities = await Promise.all(deliveries.map(({ component }) => noteAbilities(context, component.name)));
  const replaced = replace(context, deliveries, apiFirst, first);
  await allOf(
    deliveries.map(async ({ component }, index) => {
      const exactCommand = hasDrifted(context, component) && COMPARABLE_COMMANDS.includes(component.name);
      await orPutBack(context, component, async () => {
        await replaced;
        await awaitHealthy(context, component, { holdMs: HOLD_MS, exactCommand });
        await abilities[index]?.();
      });
      await runChecked(context.host, `rm -rf ${PREVIOUS}/${component.name}`, "forget its previous configuration");
    }),
  );
  if (apiFirst && !includes(API)) await awaitAnyRevision(context, desiredComponent(context, API));
}

/**
 * With `apiFirst`, the API server stops before its etcd member does. Its clients then move to another controller,
 * where they would otherwise wait on this one.
 */
async function replace(
  context: MachineContext,
  deliveries: readonly Delivery[],
  apiFirst: boolean,
  first: string,
): Promise<void> {
  const scripts = await Promise.all(
    deliveries.map(async (delivery) => {
      const { component } = delivery;
      return !hasDrifted(context, component) && (await isWell(context, component.name)) ? keepAside(delivery) : "";
    }),
  );
  const components = deliveries.map(({ component }) => component);
  const pods = components.filter((each) => each.runtime.kind === "staticPod" && !hasDrifted(context, each));
  const old = pods.length > 0 ? await processesOf(context, namesOf(pods)) : [];
  const early = deliveries.filter(({ component }) => apiFirst && component.name === API);
  if (apiFirst) {
    const pids = await processesOf(context, [API]);
    // The kubelet signals one whose manifest changes, and a second signal would end it at once.
    if (early.length > 0) await deliver(context, early, scripts.join("\n"));
    const stop = early.length > 0 ? "" : `kill -TERM ${pids.join(" ")}`;
    const isKubeadms = factsOf(context.observed, context.machine.name)?.running[API] === KUBEADM_REVISION;
    const script = `${stop}\n${isKubeadms ? cutWatchesScript(pids) : ""}\n${awaitExitScript(pids)}\n: > ${startStamp(desiredComponent(context, API))}`;
    await runOn(context, script, "stop its API server");
  }
  const late = deliveries.filter((each) => !early.includes(each));
  await deliver(context, late, [...scripts, first].join("\n"));
  if (old.length > 0) await handOver(context, old);
  if (components.some((each) => hasDrifted(context, each)))
    await sleep(KUBELET_REACTION_MS, undefined, { signal: context.task.signal });
}

/** It runs the wanted revision, so only a hand can have changed it. */
function hasDrifted({ observed, machine }: MachineContext, component: Component): boolean {
  const facts = factsOf(observed, machine.name);
  return facts !== undefined && runsAsRendered(facts, component);
}

async function isWell({ connections, machine }: MachineContext, name: ComponentName): Promise<boolean> {
  return (await probe(connections, machine, name)) === undefined;
}

/** For a component that is restarted as it is, while changes to it may be pending. */
export function awaitAnyRevision(context: MachineContext, component: Component): Promise<void> {
  return awaitHealthy(context, { ...component, revision: "none" }, { otherRevision: true });
}

/** The previous configuration may need what the new files supersede, such as the kubelet's link to its certificate. */
function pathsOf(files: readonly MachineFile[]): string[] {
  return files.flatMap(({ path, supersedes = [] }) => [...supersedes, path]);
}

/** What is already aside for this same revision is older, and so is the one that was known to work. */
function keepAside({ component, files }: Delivery): string {
  const folder = `${PREVIOUS}/${component.name}`;
  const copies = pathsOf(files).map((path) => `[ ! -f ${quote(path)} ] || cp -a --parents ${quote(path)} ${folder}`);
  return `if [ ! -e ${folder}/for-${component.revision} ]; then
rm -rf ${folder}; (umask 077; mkdir -p ${folder})
${copies.join("\n")}
: > ${folder}/for-${component.revision}
fi`;
}

function orPutBack(context: MachineContext, component: Component, work: () => Promise<void>): Promise<void> {
  return work().catch(async (error: unknown) => {
    if (!(error instanceof BootkeelError) || context.task.signal.aborted) throw error;
    const outcome = await putBack(context, component).catch(
      (second: unknown) =>
        `Putting its previous configuration back failed too (${messageOf(second)}): correct the file and apply again, or use \`bootkeel backup restore\`.`,
    );
    if (!outcome) throw error;
    const { code, message, where, evidence, fix } = error;
    throw new BootkeelError(code, message, { where, evidence, fix: `${fix ?? ""} ${outcome}`.trim(), cause: error });
  });
}

async function putBack(context: MachineContext, component: Component): Promise<string | undefined> {
  const { name, runtime, revision, files } = component;
  const folder = `${PREVIOUS}/${name}`;
  const restore = (path: string): string => {
    const staged = quote(`${posix.dirname(path)}/.bootkeel-previous`);
    return `[ ! -f ${quote(folder + path)} ] && [ ! -L ${quote(folder + path)} ] || { cp -a --remove-destination ${quote(folder + path)} ${staged}; mv -f ${staged} ${quote(path)}; }`;
  };
  const script = `${TAKE_TURN}; set -eu
[ -n "$(find ${folder}/for-${revision} -mmin -${PREVIOUS_MINUTES} 2> /dev/null)" ] || exit 0
${pathsOf(files).map(restore).join("\n")}
${runtime.kind === "unit" ? `systemctl daemon-reload\n${restartUnit(runtime.unit)}` : ""}
: > ${startStamp(component)}
rm -rf ${folder}
echo restored`;
  const failing = runtime.kind === "staticPod" ? await processesOf(context, [name]) : undefined;
  const output = await runOn(context, script, `put ${name} back`);
  if (!output.includes("restored")) return undefined;
  if (failing) await handOver(context, failing);
  await awaitHealthy(context, component, { otherRevision: true, holdMs: HOLD_MS });
  return `${name} on ${context.machine.name} is back on its previous configuration, and the roll stopped there.`;
}
