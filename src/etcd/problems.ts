import type { MemberStatus } from "./members.ts";
import { inMiB, NEARLY_FULL, type Sizes, wouldHaveRoom } from "./space.ts";

export interface EtcdProblem {
  /** A warning is not broken yet. */
  readonly severity: "problem" | "warning";
  /** Absent for what concerns all of etcd. */
  readonly machine?: string;
  /** A clause, with no full stop. */
  readonly cause: string;
  /** Full sentences. */
  readonly fix: string;
}

export const MORE_ROOM =
  "Raise `components.etcd.flags.quota-backend-bytes` and run `bootkeel apply`, or delete objects that are not needed.";
export const RESTORE =
  "`bootkeel backup create` saves what a surviving member has, or `bootkeel backup fetch` gets the last scheduled backup. Give either to `bootkeel backup restore`.";

/** All that is wrong with an etcd that Bootkeel runs, given `memberStatuses`. */
export function etcdProblems(members: readonly MemberStatus[]): EtcdProblem[] {
  const voters = members.filter(({ role }) => role !== "learner");
  const corrupt = members.filter(({ alarms }) => alarms?.includes("CORRUPT"));
  if (corrupt.length > 0) return corrupt.map(corruption);
  const healthy = voters.filter((member) => member.healthy);
  const count = `${healthy.length} of ${voters.length} are`;
  const silent = voters.filter(({ version }) => version === undefined).map(({ name }) => name);
  const cutOff = voters.flatMap((member) => (member.cutOffFrom?.length ? [isolation(member)] : []));
  if (healthy.length === 0) {
    const why = silent.length > 0 ? `: no answer from ${silent.join(", ")}` : "";
    const fix =
      cutOff.length > 0
        ? "Its members run, and lose nothing: let them reach each other again."
        : `Bring a majority of its members back, with \`bootkeel apply\` if their machines are up. If their data is lost: ${RESTORE}`;
    return [{ severity: "problem", cause: `etcd has no quorum${why}`, fix }, ...cutOff];
  }
  return [
    ...voters
      .filter((member) => !member.healthy && !member.cutOffFrom?.length)
      .map(({ name }): EtcdProblem => {
        const cause = `its etcd member is not healthy; ${count}`;
        return { severity: "problem", machine: name, cause, fix: "`bootkeel apply` repairs it." };
      }),
    ...cutOff,
    ...aboutWrites(members),
    ...members.filter(({ role }) => role === "learner").map(learning),
  ];
}

function aboutWrites(members: readonly MemberStatus[]): EtcdProblem[] {
  const share = ({ dbBytesInUse = 0, quotaBytes }: MemberStatus): number =>
    quotaBytes ? dbBytesInUse / quotaBytes : 0;
  const fullest = members.reduce((most, member) => (share(member) > share(most) ? member : most));
  const use = fullness(fullest);
  const full = share(fullest) > 0 && !wouldHaveRoom(fullest);
  const alarmed = members.filter(({ alarms }) => alarms?.includes("NOSPACE")).map(({ name }) => name);
  if (alarmed.length > 0) {
    const cause = `etcd refuses every write: the alarm NOSPACE is raised on ${alarmed.join(", ")}, and it uses ${use}`;
    const fix = full ? MORE_ROOM : "`bootkeel etcd defragment` frees the rest and lifts the alarm.";
    return [{ severity: "problem", cause, fix }];
  }
  const refusing = members.flatMap(({ name, writeRefusal }): EtcdProblem[] => {
    const fix = "Check that the disks of etcd's machines are neither full nor slow.";
    const cause = `its etcd member takes no writes: ${writeRefusal}`;
    return writeRefusal ? [{ severity: "problem", machine: name, cause, fix }] : [];
  });
  if (share(fullest) < NEARLY_FULL) return refusing;
  const cause = `etcd is nearly full: it uses ${use}`;
  return [...refusing, { severity: full ? "problem" : "warning", cause, fix: MORE_ROOM }];
}

export function fullness({ dbBytesInUse = 0, quotaBytes = 0 }: Sizes): string {
  return `${inMiB(dbBytesInUse)} of its quota of ${inMiB(quotaBytes)}`;
}

export function isolation({
  name,
  peerURL,
  cutOffFrom = [],
}: Pick<MemberStatus, "name" | "peerURL" | "cutOffFrom">): EtcdProblem {
  const { port } = new URL(peerURL);
  return {
    severity: "problem",
    machine: name,
    cause: `its etcd member runs, but is cut off from ${cutOffFrom.join(" and ")} on TCP port ${port}`,
    fix: `Open port ${port} both ways between these machines, in their firewalls and on the network.`,
  };
}

function corruption({ name }: MemberStatus): EtcdProblem {
  return {
    severity: "problem",
    machine: name,
    cause: "etcd has raised the alarm CORRUPT for its member, and refuses every write",
    fix: "`bootkeel apply` sets aside the member whose data differs, and has it join again.",
  };
}

function learning({ name, peerURL }: MemberStatus): EtcdProblem {
  const cause = `${name || peerURL} is still an etcd learner`;
  return { severity: "warning", cause, fix: "`bootkeel apply` finishes its join." };
}
