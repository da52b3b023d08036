import type { MemberStatus } from "../../etcd/members.ts";
import { inMiB } from "../../etcd/space.ts";
import type { EtcdReport } from "../../operations/etcd.ts";
import type { Group } from "../command.ts";
import { action } from "../command.ts";
import { harmless, type Paint, titled } from "../display/style.ts";

const status = action({
  usage: "status",
  summary: "Show etcd's members, their sizes and alarms, and whether it takes writes",
  details: "It works with the API down and with no key to the state. An unhealthy etcd does not fail the command.",
  examples: [["bootkeel etcd status", "See how full etcd is"]],
  async run(session) {
    const [loaded, { etcdStatus }] = await Promise.all([session.load(), import("../../operations/etcd.ts")]);
    const report = await etcdStatus(loaded, session.common);
    session.result(report, (paint) => reportText(report, paint));
  },
});

const defragment = action({
  usage: "defragment",
  summary: "Give etcd's free pages back, one member at a time, and lift its alarm",
  details: "Control-plane nodes do this by themselves when it pays. A member answers nothing while it is defragmented.",
  examples: [["bootkeel etcd defragment", "Shrink etcd's files now"]],
  async run(session) {
    session.requireConfirmable();
    const [loaded, { defragmentEtcd }] = await Promise.all([session.load(), import("../../operations/etcd.ts")]);
    const done = await defragmentEtcd(loaded, { ...session.common, confirm: session.confirmPlan });
    session.result(done, (paint) => `${reportText(done, paint)}\nFreed ${inMiB(done.freedBytes)}.`);
  },
});

export const etcd: Group = {
  usage: "etcd",
  summary: "Look at etcd, or defragment it",
  commands: [status, defragment],
};

function reportText({ healthy, members, problems }: EtcdReport, paint: Paint): string {
  const titles = ["MEMBER", "ROLE", "HEALTH", "VERSION", "SIZE", "IN USE", "QUOTA"];
  return [
    ...(members.length > 0 ? [titled(titles, members.map(rowOf), paint), ""] : []),
    healthy ? `etcd ${paint("green", "is healthy")}, and takes writes.` : `etcd ${paint("red", "is not healthy")}.`,
    ...problems.map(({ machine, cause, fix }) => harmless(`  ${machine ? `${machine}: ` : ""}${cause}. ${fix}`)),
  ].join("\n");
}

function rowOf({ name, role, healthy, alarms = [], version = "-", ...sizes }: MemberStatus): string[] {
  const bytes = [sizes.dbBytes, sizes.dbBytesInUse, sizes.quotaBytes].map((size) => (size ? inMiB(size) : "-"));
  return [name || "-", role, alarms.join(", ") || (healthy ? "healthy" : "unhealthy"), version, ...bytes];
}
