import { BootkeelError } from "../../base/errors.ts";
import type { Task } from "../../base/events.ts";
import { allOf } from "../../base/promises.ts";
import { toYaml } from "../../base/yaml.ts";
import { controllersOf, etcdMachinesOf, type Machine } from "../../config/machine.ts";
import { traitsOf } from "../../engine/actions/traits.ts";
import { ClusterLock, type Poll } from "../../engine/lock/lock.ts";
import { OPERATOR_COMMAND } from "../../engine/lock/scripts.ts";
import { observeApi, observeApiServers, observeMembers, observeWith } from "../../engine/observe/index.ts";
import { factsOf, type Observed } from "../../engine/observed.ts";
import type { Payload, UpdateRecord } from "../../engine/operator/updates.ts";
import { forecastTrouble } from "../../engine/preflight/forecast.ts";
import { runSteps } from "../../engine/run/runner.ts";
import type { Step } from "../../engine/step.ts";
import { ETCD_CLIENT, etcdServers } from "../../render/components/apiserver.ts";
import { contextOf } from "../../render/context.ts";
import { OPERATOR_PATHS } from "../../render/operator/names.ts";
import { PATHS } from "../../render/paths.ts";
import { backUpIfDue } from "../backup/attempt.ts";
import { type LocalState, midway, type Rendered } from "./local-state.ts";
import { publish } from "./objects.ts";
import { planUpdate } from "./plan.ts";
import { performer, type Updating } from "./steps.ts";
import { askAppliedRelease } from "./term.ts";

const BACKUPS_KEPT = 3;

/** Takes the cluster to the next release, from wherever an earlier leader left it. */
export async function update(updating: Updating, held: LocalState, payload: Payload, task: Task): Promise<void> {
  const { term, dispatcher } = updating;
  if (held.isMidway) throw midway();
  const [from, to] = [held.render(held.installed), held.render(payload)];
  const controllers = controllersOf(to.input.machines);
  await publish(term, to);
  let observed = await observe(updating, to, task);
  let steps = planUpdate(from, to, observed);
  if (!held.upgradingTo) refuseUnhealthy(controllers, observed);
  const { refusal } = await forecastTrouble(term.connections, { desired: to, observed, steps }, task);
  if (refusal) throw refusal;

  const { lock, undisturbed } = await takeLock(updating, controllers, observed);
  try {
    if (!undisturbed || (await term.localState()) !== held || !(await askAppliedRelease(term, held))) {
      throw new BootkeelError("plan.stale", "the cluster changed while the update was planned");
    }
    const serials = controllers.map(({ name }) => factsOf(observed, name)?.update?.updateSerial ?? 0);
    let serial = Math.max(held.record.updateSerial ?? 0, ...serials);
    const note = async (versions: Pick<UpdateRecord, "installed" | "upgradingTo">): Promise<void> => {
      await lock.confirm();
      const record = { version: 1, serial: ++serial, ...versions } as const;
      await allOf(controllers.map((machine) => dispatcher.send(machine, "work", { kind: "noteUpdate", record })));
    };
    const run = (some: readonly Step[]): Promise<unknown> => {
      const parts = { desired: to, observed, connections: term.connections, lock };
      const perform = performer(updating, parts, () => backUp(term.machine, held, from));
      return runSteps(some, perform, task);
    };

    if (!held.upgradingTo) {
      // Until every machine has the release nothing has changed, and the update can be called off.
      await run(steps.filter(({ action }) => traitsOf(action).fetches).map((step) => ({ ...step, after: [] })));
      observed = await observe(updating, to, task);
      steps = planUpdate(from, to, observed);
      await updating.beforeStep();
    }
    await note({ installed: held.installed, upgradingTo: payload });
    await run(steps);
    refuseAbsent(observed);
    await note({ installed: payload });
  } finally {
    await lock.release();
  }
}

async function observe({ term: { connections }, dispatcher }: Updating, to: Rendered, task: Task): Promise<Observed> {
  const { machines: all } = to.input;
  const machines = await observeWith(all, (machine) => dispatcher.send(machine, "work", { kind: "observe" }));
  const members = await observeMembers(connections, etcdMachinesOf(to.cluster, all));
  const serving = await observeApiServers(connections, controllersOf(all), task);
  const absent = all.filter(({ name }) => !factsOf({ machines }, name)).length;
  if (serving.size === 0) throw new BootkeelError("api.unreachable", "no API server is ready");
  return { machines, members, api: await observeApi(connections, serving, { objects: to.objects, absent }, task) };
}

function refuseUnhealthy(controllers: readonly Machine[], { api }: Observed): void {
  const names = controllers.map(({ name }) => name).filter((name) => !api?.serving.includes(name));
  if (names.length === 0) return;
  throw new BootkeelError("upgrade.machine-down", `an update waits for the API server of ${names.join(", ")}`, {
    fix: "`bootkeel status` shows why it is not ready, and `bootkeel apply` repairs it.",
  });
}

/** Every machine is so at one of two releases, which is what lets a stray file be told from an old one. */
function refuseAbsent(observed: Observed): void {
  const names = Object.keys(observed.machines).filter((name) => !factsOf(observed, name));
  if (names.length === 0) return;
  throw new BootkeelError("node.no-answer", `the update is done but for ${names.join(", ")}, which did not answer`, {
    fix: "Bring it back, and the operator finishes. Or take it out with `bootkeel machine remove`, and `bootkeel apply` finishes.",
  });
}

/** The same records on the same controllers as `apply` takes. One of an earlier leader holds nothing: it has lost the Lease. */
function takeLock(
  { dispatcher }: Updating,
  controllers: readonly Machine[],
  observed: Observed,
): ReturnType<typeof ClusterLock.take> {
  const poll: Poll = (controller, request) => dispatcher.send(controller, "lock", request);
  const records = controllers.map(({ name }) => {
    const record = factsOf(observed, name)?.lock;
    return [name, record?.holder.command === OPERATOR_COMMAND ? { ...record, secondsLeft: 0 } : record];
  });
  return ClusterLock.take(poll, controllers, {
    command: OPERATOR_COMMAND,
    absent: [],
    seen: Object.fromEntries(records),
  });
}

async function backUp(name: string, held: LocalState, { input, payload }: Rendered): Promise<string> {
  const own = input.machines.filter((machine) => machine.name === name);
  const endpoints = own.flatMap((machine) => etcdServers(contextOf(input), machine));
  const directory = OPERATOR_PATHS.backups;
  await backUpIfDue(
    name,
    { everyMs: 0, keep: BACKUPS_KEPT, directory, etcd: { ...ETCD_CLIENT, ca: PATHS.etcdCa, endpoints } },
    { state: held.stateText, clusterFile: toYaml(input.cluster), lock: payload.lockText },
  );
  return `the newest file in ${directory} on ${name}`;
}
