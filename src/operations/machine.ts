import { BadInput, BootkeelError } from "../base/errors.ts";
import type { LoadedCluster } from "../config/loaded.ts";
import type { Machine } from "../config/machine.ts";
import type { Plan } from "../engine/step.ts";
import type { Converged, ConvergeOptions } from "./session/converge.ts";
import { converge } from "./session/converge.ts";
import { confirmed } from "./session/guards.ts";
import { withLock } from "./session/locking.ts";
import { machineNamed, withSession } from "./session/open.ts";
import type { ConfirmOptions, Session } from "./session/types.ts";
import { refuseVolumeLoss } from "./volumes/guard.ts";

export interface MachineResult {
  readonly machine: string;
  readonly changed: boolean;
}

/** Takes one machine out of the cluster, alive or dead, and does nothing else that is pending. */
export function removeMachine(
  loaded: LoadedCluster,
  name: string,
  options: ConfirmOptions = {},
): Promise<MachineResult> {
  return withSession(loaded, options, { release: true, installed: true }, async (session) => {
    const { name: machine } = machineNamed(session, name);
    const old = removable(session, machine);
    if (!old) return { machine, changed: false };
    const review = reviewer(session, options);
    await converge(session, { command: `machine remove ${machine}`, intent: { kind: "remove", machine }, review });
    if (isInFile(session, machine)) {
      const remedy = old.pool ? `Lower the count of the pool ${old.pool}` : `Take ${machine} out of the cluster file`;
      session.task.emit({ type: "notice", message: `${remedy}, or the next apply sets ${machine} up again.` });
    }
    return { machine, changed: true };
  });
}

/** Takes one machine out, and sets up the one that the file now describes under its name. */
export function replaceMachine(
  loaded: LoadedCluster,
  name: string,
  options: ConfirmOptions = {},
): Promise<MachineResult> {
  return withSession(loaded, options, { release: true, installed: true }, async (session) => {
    const { name: machine } = machineNamed(session, name);
    if (!isInFile(session, machine)) {
      throw new BadInput("machine.not-in-file", `the cluster file has no ${machine} to take its place`, {
        fix: `Put it back in the file, or use \`bootkeel machine remove ${machine}\`.`,
      });
    }
    const old = removable(session, machine);
    const command = `machine replace ${machine}`;
    const review = reviewer(session, options);
    const later = [`set up ${machine} anew, trusting the SSH host key that it then offers`];
    await withLock(session, { command, without: machine }, async (lock) => {
      const run = (kind: "add" | "remove", review: ConvergeOptions["review"]): Promise<Converged> =>
        converge(session, { command, lock, intent: { kind, machine }, review });
      if (old) await run("remove", (plan) => review({ ...plan, later }));
      const { plan } = await run("add", old ? undefined : review);
      if (!plan.unreachable.includes(machine)) return;
      const message = `the old ${machine} is out of the cluster, but the new one does not answer`;
      throw new BootkeelError("machine.no-replacement", message, {
        evidence: plan.warnings.filter((warning) => warning.startsWith(`${machine} `)),
        fix: `Once it takes SSH connections, run \`bootkeel machine replace ${machine}\` again.`,
      });
    });
    if (session.state.record.etcdKnownToApi) {
      const message = "Run `bootkeel apply`, so that the API servers and backups use etcd's machines as they are now.";
      session.task.emit({ type: "warning", message });
    }
    return { machine, changed: true };
  });
}

function reviewer(session: Session, { confirm }: ConfirmOptions): (plan: Plan) => Promise<void> {
  return async (plan) => {
    refuseVolumeLoss(session, plan);
    await confirmed(confirm, plan);
  };
}

function isInFile({ machines }: Session, name: string): boolean {
  return machines.some((machine) => machine.name === name);
}

/** The machine as the cluster has it, if it does. One of its kind must stay: in the cluster, and in the file. */
function removable(session: Session, name: string): Machine | undefined {
  const { machines } = session.state.record;
  const old = machines.find((machine) => machine.name === name);
  const stays = (other: Machine): boolean => other !== old && other.role === old?.role && isInFile(session, other.name);
  if (!old || old.role === "worker" || machines.some(stays)) return old;
  const kind = old.role === "etcd" ? "etcd machine" : "control-plane node";
  throw new BadInput("machine.last", `${name} is the cluster's last ${kind}`, {
    fix: `Add another ${kind} and apply first. If ${name} is dead, use \`bootkeel backup restore\`; to end the cluster, \`bootkeel destroy\`.`,
  });
}
