import type { Machine } from "../../config/machine.ts";
import type { Access } from "../../plan/access.ts";

export interface MemberStatus {
  readonly id: string;
  readonly name: string;
  readonly peerURL: string;
  readonly role: "leader" | "follower" | "learner";
  /** It answers, and has a quorum behind it. */
  readonly healthy: boolean;
  readonly version?: string;
  readonly dbBytes?: number;
}

/** The members as the best informed of `machines` lists them. Empty if none answers. */
export async function etcdMembers(access: Access, machines: readonly Machine[]): Promise<MemberStatus[]> {
  const asked = await Promise.allSettled(
    machines.map(async (machine) => {
      const etcd = await access.etcdAt(machine);
      const status = await etcd.status();
      const members = status.isLearner ? [] : await etcd.members();
      return { status, members, healthy: await etcd.healthy() };
    }),
  );
  const answers = asked.flatMap((answer) => (answer.status === "fulfilled" ? [answer.value] : []));
  const best = answers.find(({ healthy }) => healthy) ?? answers.find(({ members }) => members.length > 0);
  return (best?.members ?? [])
    .map(({ id, name, peerURLs: [peerURL = ""], isLearner }): MemberStatus => {
      const own = answers.find(({ status }) => status.memberId === id);
      const role = isLearner ? "learner" : id === best?.status.leader ? "leader" : "follower";
      return {
        id,
        name,
        peerURL,
        role,
        healthy: own?.healthy ?? false,
        version: own?.status.version,
        dbBytes: own?.status.dbSize,
      };
    })
    .sort((a, b) => a.name.localeCompare(b.name));
}
