import { BadInput, BootkeelError } from "../base/errors.ts";
import { among, namesOf } from "../base/named.ts";
import type { LoadedCluster } from "../config/loaded.ts";
import { etcdMachinesOf } from "../config/machine.ts";
import { planDefragmenting } from "../engine/etcd/upkeep-planner.ts";
import { type MemberStatus, memberStatuses } from "../etcd/members.ts";
import { type EtcdProblem, etcdProblems } from "../etcd/problems.ts";
import { inDefragmentingOrder } from "../etcd/upkeep.ts";
import { runPlan } from "./session/converge.ts";
import { confirmed } from "./session/guards.ts";
import { withLock } from "./session/locking.ts";
import { makePlanWithoutKey } from "./session/make-plan.ts";
import { withSession } from "./session/open.ts";
import type { CommonOptions, ConfirmOptions, Session } from "./session/types.ts";

export interface EtcdReport {
  readonly healthy: boolean;
  readonly members: readonly MemberStatus[];
  readonly problems: readonly EtcdProblem[];
}

export interface Defragmented extends EtcdReport {
  readonly freedBytes: number;
}

/** Asks etcd alone, so it works with the API down. It changes nothing, and needs no key. */
export function etcdStatus(loaded: LoadedCluster, options: CommonOptions = {}): Promise<EtcdReport> {
  return withOwnEtcd(loaded, options, false, reportOf);
}

/** Defragments the healthy members in turn, and lifts an alarm whose cause that has removed. */
export function defragmentEtcd(loaded: LoadedCluster, options: ConfirmOptions = {}): Promise<Defragmented> {
  return withOwnEtcd(loaded, options, true, (session) =>
    withLock(session, "etcd defragment", async (lock) => {
      const planned = await makePlanWithoutKey(session, { kind: "maintain" });
      const before = await reportOf(session);
      const chosen = among(inDefragmentingOrder(before.members), planned.desired.machines).filter(
        ({ healthy }) => healthy,
      );
      if (chosen.length === 0) {
        throw new BootkeelError("etcd.no-quorum", "no etcd member has a quorum", { fix: before.problems[0]?.fix });
      }
      const alarmed = before.members.some(({ alarms }) => alarms?.includes("NOSPACE"));
      const steps = planDefragmenting(namesOf(chosen), alarmed);
      const warnings = before.members.flatMap(({ name, healthy }) =>
        healthy ? [] : [`The member on ${name} is not healthy, and is left as it is.`],
      );
      await confirmed(options.confirm, { ...planned.plan, steps, later: [], removes: [], warnings });
      await runPlan(session, planned, lock, steps);
      const after = await reportOf(session);
      const freedBytes = after.members.reduce((sum, { id, dbBytes }) => {
        const was = chosen.find((member) => member.id === id)?.dbBytes ?? 0;
        return sum + Math.max(0, was - (dbBytes ?? was));
      }, 0);
      return { ...after, freedBytes };
    }),
  );
}

function withOwnEtcd<T>(
  loaded: LoadedCluster,
  options: CommonOptions,
  release: boolean,
  work: (session: Session) => Promise<T>,
): Promise<T> {
  if (loaded.cluster.etcd.external) {
    throw new BadInput("etcd.external", "Bootkeel does not run this cluster's etcd", {
      where: loaded.locate(["etcd", "external"]),
      fix: "Use etcdctl.",
    });
  }
  return withSession(loaded, options, { installed: true, release }, work);
}

async function reportOf({ loaded, state, connections }: Session): Promise<EtcdReport> {
  const machines = etcdMachinesOf(loaded.cluster, state.record.machines);
  const members = await memberStatuses(machines.map((machine) => connections.etcdAt(machine)));
  const problems = etcdProblems(members);
  return { healthy: problems.every(({ severity }) => severity === "warning"), members, problems };
}
