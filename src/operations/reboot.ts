import pLimit from "p-limit";
import { BadInput, BootkeelError } from "../base/errors.ts";
import { namesOf } from "../base/named.ts";
import type { LoadedCluster } from "../config/loaded.ts";
import { controllersOf, etcdMachinesOf } from "../config/machine.ts";
import { needsReboot } from "../engine/actions/reboot.ts";
import { FAN_OUT } from "../engine/observe/index.ts";
import { factsOf } from "../engine/observed.ts";
import { withInterruptions } from "../engine/planner/interruptions.ts";
import { planCommands, planReboots } from "../engine/planner/reboot.ts";
import { type Forecast, forecastTrouble } from "../engine/preflight/forecast.ts";
import type { Plan, Step } from "../engine/step.ts";
import { runPlan } from "./session/converge.ts";
import { confirmed } from "./session/guards.ts";
import { withLock } from "./session/locking.ts";
import { makePlanWithoutKey, type Planned } from "./session/make-plan.ts";
import { machineNamed, memberMachines, withSession } from "./session/open.ts";
import type { ConfirmOptions, Session } from "./session/types.ts";

export interface RebootOptions extends ConfirmOptions {
  /** With neither these nor `group`, every machine. */
  readonly machines?: readonly string[];
  /** The machines of this group or pool. */
  readonly group?: string;
  /** Runs as root on each machine before its reboot. */
  readonly command?: string;
  /** Reboots only the machines whose system asks for it, after `command` has run on all. */
  readonly ifRequired?: boolean;
}

/** Reboots machines in turn, each drained, and only while the rest can carry the cluster. It applies nothing. */
export function reboot(
  loaded: LoadedCluster,
  options: RebootOptions = {},
): Promise<{ readonly rebooted: readonly string[] }> {
  return withSession(loaded, options, { release: true, installed: true }, (session) => {
    const chosen = chosenMachines(session, options);
    return withLock(session, "reboot", async (lock) => {
      const planned = await makePlanWithoutKey(session, { kind: "maintain" });
      const { desired, observed } = planned;
      const answering = chosen.filter((name) => factsOf(observed, name)?.record);
      const { command, ifRequired } = options;
      const notes = notesFor(planned, chosen);
      const review = (steps: readonly Step[], later: readonly string[], ahead: Forecast): Promise<void> =>
        confirmed(options.confirm, {
          ...planned.plan,
          ...notes,
          steps: withInterruptions(desired, steps),
          later,
          warnings: [...notes.warnings, ...ahead.warnings],
          lostEmptyDirs: ahead.lostEmptyDirs,
        });
      if (!observed.api) {
        throw new BootkeelError("api.unreachable", "no API server is ready, so no machine can be drained", {
          fix: "Repair the cluster with `bootkeel apply`, or reboot one machine by hand with `bootkeel ssh`.",
        });
      }

      const commandFirst = ifRequired && command !== undefined;
      if (commandFirst) {
        const steps = planCommands(desired, observed, answering, command);
        const atMost = planReboots(desired, observed, { chosen: answering, rebooting: answering });
        const ahead = await forecastTrouble(session.connections, { desired, observed, steps: atMost }, session.task);
        await review(steps, ["drain, reboot and uncordon those that then require it"], ahead);
        await runPlan(session, planned, lock, steps);
      }
      const rebooting = ifRequired ? await requiring(session, answering) : answering;
      const request = { chosen: answering, rebooting, command: commandFirst ? undefined : command };
      const steps = planReboots(desired, observed, request);
      const ahead = await forecastTrouble(session.connections, { desired, observed, steps }, session.task);
      if (ahead.refusal) throw ahead.refusal;
      if (!commandFirst && steps.length > 0) await review(steps, [], ahead);
      await runPlan(session, planned, lock, steps);
      const skipped = chosen.filter((name) => !answering.includes(name));
      if (skipped.length === 0) return { rebooted: rebooting };
      throw new BootkeelError("reboot.incomplete", `${skipped.join(", ")} did not answer`, {
        fix: `The others are done. Bring it back, then run \`bootkeel reboot ${skipped.join(" ")}\`.`,
      });
    });
  });
}

function chosenMachines(session: Session, { machines: names = [], group }: RebootOptions): string[] {
  const members = memberMachines(session);
  const named = names.map((name) => machineNamed(session, name).name);
  const outsider = named.find((name) => !members.some((machine) => machine.name === name));
  if (outsider) {
    throw new BadInput("machine.pending", `${outsider} is yet to be added or removed`, {
      fix: "Run `bootkeel apply` first.",
    });
  }
  const grouped = members.filter((machine) => group !== undefined && [machine.group, machine.pool].includes(group));
  if (group !== undefined && grouped.length === 0) {
    const groups = [...new Set(members.flatMap((machine) => [machine.group ?? [], machine.pool ?? []].flat()))];
    throw new BadInput("machine.unknown-group", `no machine of the cluster is in a group or pool named ${group}`, {
      fix: groups.length > 0 ? `There are ${groups.join(", ")}.` : "Name the machines instead.",
    });
  }
  const everyone = named.length === 0 && group === undefined;
  return namesOf(members.filter((each) => everyone || named.includes(each.name) || grouped.includes(each)));
}

async function requiring({ connections, machines, task }: Session, names: readonly string[]): Promise<string[]> {
  const asked = machines.filter(({ name }) => names.includes(name));
  const answers = await pLimit(FAN_OUT).map(asked, (machine) => needsReboot(connections.host(machine), task.signal));
  return asked.filter((_, index) => answers[index]).map(({ name }) => name);
}

function notesFor(
  { desired, observed }: Planned,
  chosen: readonly string[],
): Pick<Plan, "kubernetes" | "adds" | "removes" | "lostClaims" | "unreachable" | "warnings"> {
  const { machines } = desired;
  const [controllers, members] = [controllersOf(machines), etcdMachinesOf(desired.cluster, machines)];
  const vital = [...(controllers.length === 1 ? controllers : []), ...(members.length < 3 ? members : [])];
  const names = chosen.filter((name) => vital.some((machine) => machine.name === name));
  return {
    // An upgrade that is unfinished is no part of a reboot.
    kubernetes: desired.installed ?? desired.release.kubernetes,
    adds: [],
    removes: [],
    lostClaims: [],
    unreachable: chosen.filter((name) => !factsOf(observed, name)),
    warnings: names.map((name) => `The API is down while ${name} reboots: the cluster cannot spare it.`),
  };
}
