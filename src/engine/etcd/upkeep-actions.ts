import { inMiB } from "../../etcd/space.ts";
import { liftAlarms } from "../../etcd/upkeep.ts";
import { desiredComponent, type MachineContext, type StepContext } from "../actions/context.ts";
import { awaitAnyRevision } from "../actions/roll.ts";
import { controlPlaneOf, etcdWithQuorum } from "../run/safety.ts";
import { healthyMembers } from "./alarms.ts";

export async function defragmentEtcd(context: MachineContext): Promise<void> {
  const { connections, machine, step, task } = context;
  const etcd = await connections.etcdAt(machine);
  const before = await etcd.status();
  if (before.alarms.some(({ kind }) => kind === "NOSPACE")) await etcd.compact();
  await etcd.defragment();
  await awaitAnyRevision(context, desiredComponent(context, "etcd"));
  const detail = `from ${inMiB(before.dbSize)} to ${inMiB((await etcd.status()).dbSize)}`;
  task.emit({ type: "progress", id: step.id, detail });
}

export async function liftEtcdAlarms(context: StepContext): Promise<void> {
  const plane = controlPlaneOf(context);
  await etcdWithQuorum(plane);
  await liftAlarms([...(await healthyMembers(plane.connections, plane.etcdMachines.filter(plane.answers))).keys()]);
}
