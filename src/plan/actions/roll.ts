import { posix } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { BootkeelError, messageOf } from "../../base/errors.ts";
import { quote } from "../../base/shell.ts";
import { runChecked } from "../../host/checked.ts";
import type { Component, ComponentName } from "../../render/machine-config.ts";
import { PREVIOUS } from "../ledger.ts";
import { factsOf } from "../observed.ts";
import { TAKE_TURN } from "../scripts.ts";
import type { ComponentChange } from "../step.ts";
import { type Delivery, deliver, deliveryOf, restartUnit, startStamp } from "./components.ts";
import { type MachineContext, wantedComponent } from "./context.ts";
import { awaitHealthy, type Expectation } from "./health.ts";
import { probe } from "./probes.ts";

const HOLD_MS = 1000;
/** How long the kubelet may take to act on a manifest that differs in nothing but what a hand changed. */
const KUBELET_REACTION_MS = 2000;
/** After this, what a killed run kept aside is too old to be trusted as the last good configuration. */
const PREVIOUS_MINUTES = 24 * 60;
const COMPARABLE_COMMANDS: readonly ComponentName[] = [
  "etcd",
  "kube-apiserver",
  "kube-controller-manager",
  "kube-scheduler",
];

/** Units go in turn, since each runs the next. Pods do not depend on each other. */
export async function roll(context: MachineContext, changes: readonly ComponentChange[]): Promise<void> {
  const deliveries = changes.map((change) => deliveryOf(context, change));
  const pods = deliveries.filter(({ component }) => component.runtime.kind === "staticPod");
  for (const unit of deliveries.filter((each) => !pods.includes(each))) await restart(context, unit);
  const results = await Promise.allSettled(pods.map((pod) => restart(context, pod)));
  for (const result of results) if (result.status === "rejected") throw result.reason;
}

/** For components that were started, and not restarted. A killed roll may have left their last good files aside. */
export async function awaitStarted(context: MachineContext, names: readonly ComponentName[]): Promise<void> {
  for (const name of names) {
    const component = wantedComponent(context, name);
    await orPutBack(context, component, () => awaitHealthy(context, component));
  }
}

async function restart(context: MachineContext, delivery: Delivery): Promise<void> {
  const { component } = delivery;
  const drifted = factsOf(context.observed, context.machine.name)?.running[component.name] === component.revision;
  const good = !drifted && (await probe(context.access, context.machine, component.name)) === undefined;
  const expect: Expectation = {
    holdMs: HOLD_MS,
    exactCommand: drifted && COMPARABLE_COMMANDS.includes(component.name),
  };
  await orPutBack(context, component, async () => {
    await deliver(context, [delivery], good ? keepAside(delivery) : "");
    if (drifted) await sleep(KUBELET_REACTION_MS, undefined, { signal: context.task.signal });
    await awaitHealthy(context, component, expect);
  });
  await runChecked(context.host, `rm -rf ${PREVIOUS}/${component.name}`, "forget its previous configuration");
}

/** What is already aside for this same revision is older, and so is the one that was known to work. */
function keepAside({ component, files }: Delivery): string {
  const folder = `${PREVIOUS}/${component.name}`;
  const copies = files.map(({ path }) => `[ ! -f ${quote(path)} ] || cp -p --parents ${quote(path)} ${folder}`);
  return `if [ ! -e ${folder}/for-${component.revision} ]; then
rm -rf ${folder}; (umask 077; mkdir -p ${folder})
${copies.join("\n")}
: > ${folder}/for-${component.revision}
fi`;
}

async function orPutBack(context: MachineContext, component: Component, work: () => Promise<void>): Promise<void> {
  try {
    await work();
  } catch (error) {
    if (!(error instanceof BootkeelError) || context.task.signal.aborted) throw error;
    const outcome = await putBack(context, component).catch(
      (second: unknown) =>
        `Putting its previous configuration back failed too (${messageOf(second)}): correct the file and apply again, or use \`bootkeel backup restore\`.`,
    );
    if (!outcome) throw error;
    const { code, message, where, evidence, fix } = error;
    throw new BootkeelError(code, message, { where, evidence, fix: `${fix ?? ""} ${outcome}`.trim(), cause: error });
  }
}

async function putBack(context: MachineContext, component: Component): Promise<string | undefined> {
  const { name, runtime, revision, files } = component;
  const folder = `${PREVIOUS}/${name}`;
  const restore = (path: string): string => {
    const staged = quote(`${posix.dirname(path)}/.bootkeel-previous`);
    return `[ ! -f ${quote(folder + path)} ] || { cp -p ${quote(folder + path)} ${staged}; mv -f ${staged} ${quote(path)}; }`;
  };
  const script = `${TAKE_TURN}; set -eu
[ -n "$(find ${folder}/for-${revision} -mmin -${PREVIOUS_MINUTES} 2> /dev/null)" ] || exit 0
${files.map(({ path }) => restore(path)).join("\n")}
${runtime.kind === "unit" ? `systemctl daemon-reload\n${restartUnit(runtime.unit)}` : ""}
: > ${startStamp(component)}
rm -rf ${folder}
echo restored`;
  const output = await runChecked(context.host, script, `put ${name} back`, { signal: context.task.signal });
  if (!output.includes("restored")) return undefined;
  await awaitHealthy(context, component, { otherRevision: true, holdMs: HOLD_MS });
  return `${name} on ${context.machine.name} is back on its previous configuration, and the roll stopped there.`;
}
