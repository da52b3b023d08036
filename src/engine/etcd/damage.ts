import { BootkeelError } from "../../base/errors.ts";
import type { Machine } from "../../config/machine.ts";
import { RESTORE } from "../../etcd/problems.ts";
import { factsOf, type MachineFacts, type Observed, type ObservedMember } from "../observed.ts";

// shellcheck disable=SC2045 # Only ls sorts by time.
/** Prints how etcd's latest run ended, if it crashed. A Go trace has its cause at the top. */
export const ETCD_LAST_WORDS = `for log in $(ls -t /var/log/pods/kube-system_etcd-*/etcd/*.log 2> /dev/null); do
  [ -s "$log" ] || continue
  tail -c 300000 "$log" | grep -a -E -m 3 '"level":"(panic|fatal)"|^[^ ]+ stderr . (panic|fatal error|unexpected fault)' | cut -d ' ' -f 4- | cut -c 1-2000
  break
done`;

/** What etcd, its raft library and bbolt say of a database, snapshot or log that they cannot use. */
const DAMAGED = new RegExp(
  [
    ...["invalid database", "checksum error", "version mismatch", "file size too small", "freepages: failed"],
    ...["invalid freelist page", "already freed", "assertion failed: Page", "invalid page type", "unexpected fault"],
    ...["crc mismatch", "wal: ", "failed to (open|read) WAL", "proto: ", "unexpected EOF", "cannot use none as id"],
    ...["failed to recover v3 backend", "failed to find database snapshot", "database file .* is missing"],
    ...["raft log corrupted", "data inconsistency", "checkInitialHashKV", "go.etcd.io/bbolt"],
  ].join("|"),
);
/** A new member would fare no better. */
const DISK_AT_FAULT =
  /no space left|permission denied|read-only file system|input\/output error|cannot allocate|locked/i;

/** The cause, in etcd's words, if `ETCD_LAST_WORDS` blame its own data. */
export function damageIn(lines: readonly string[]): string | undefined {
  const said = lines.map(inPlainWords);
  if (said.some((line) => DISK_AT_FAULT.test(line))) return undefined;
  return said.find((line) => DAMAGED.test(line))?.slice(0, 300);
}

/** A log outlives the data that it spoke of. */
export function damageOf(facts: MachineFacts | undefined): string | undefined {
  return facts?.hasEtcdData ? facts.etcdDamage : undefined;
}

export function lacksItsData(member: ObservedMember | undefined, facts: MachineFacts | undefined): boolean {
  return member?.started === true && facts?.hasEtcdData === false;
}

/** What a member that once ran on this machine has lost, as a clause. */
export function lossOf(facts: MachineFacts | undefined): string | undefined {
  if (facts?.etcdBootstrap && !facts.hasEtcdData) return "its member has no data";
  const damage = damageOf(facts);
  return damage && `its member's data is damaged (${damage})`;
}

function inPlainWords(line: string): string {
  // The line may have been cut, so it is not parsed as JSON.
  const fields = [...line.matchAll(/"(?:msg|error)":"((?:[^"\\]|\\.)*)"/g)].map(([, text]) => text);
  return fields.length > 0 ? fields.join(": ") : line;
}

/** Throws if too few of etcd's `machines` still have their data for any restart to bring a quorum back. */
export function refuseLostQuorum(machines: readonly Machine[], observed: Pick<Observed, "machines">): void {
  const seen = machines.map(({ name }) => ({ name, facts: factsOf(observed, name) }));
  const lost = seen.filter(({ facts }) => lossOf(facts));
  const whole = seen.filter(({ facts }) => !facts || (facts.hasEtcdData && !damageOf(facts)));
  // One that has no data may be a learner that never started, and has no vote.
  const lostVotes = lost.length - Number(lost.some(({ facts }) => !facts?.hasEtcdData));
  if (lostVotes === 0 || whole.length > lostVotes) return;
  throw new BootkeelError("etcd.quorum-lost", "too few of etcd's members still have their data to form a quorum", {
    evidence: lost.map(({ name, facts }) => `${name}: ${lossOf(facts)}`),
    fix: `Nothing was changed. If a disk is only not mounted, mount it. Otherwise: ${RESTORE}`,
  });
}
