import { createHash } from "node:crypto";
import type { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { BootkeelError, messageOf, onFailure } from "../base/errors.ts";
import { type EtcdConnection, Gateway } from "./gateway.ts";

/** Ids are hexadecimal, as in etcd's logs and etcdctl. */
export interface EtcdMember {
  readonly id: string;
  /** Empty until the member has first started. */
  readonly name: string;
  readonly peerURLs: readonly string[];
  readonly clientURLs: readonly string[];
  readonly isLearner: boolean;
}

export interface EtcdStatus {
  readonly memberId: string;
  /** Absent while this member knows of no leader. */
  readonly leader: string | undefined;
  readonly version: string;
  readonly isLearner: boolean;
  readonly raftIndex: number;
  /** The file's size, which is what counts against the quota. */
  readonly dbSize: number;
  /** What a defragmentation would leave of it. */
  readonly dbSizeInUse: number;
  /** The whole cluster's, as this member knows them. */
  readonly alarms: readonly EtcdAlarm[];
}

/** While any is raised, every member refuses writes. */
export interface EtcdAlarm {
  readonly kind: "NOSPACE" | "CORRUPT";
  readonly memberId: string;
}

// The gateway writes 64-bit numbers as decimal text, and leaves out fields that are zero or empty.
type WireMember = Partial<Omit<EtcdMember, "id">> & { readonly ID: string };

interface WireStatus {
  readonly header: { readonly member_id: string };
  readonly version: string;
  readonly leader?: string;
  readonly isLearner?: boolean;
  readonly raftIndex?: string;
  readonly dbSize?: string;
  readonly dbSizeInUse?: string;
  readonly errors?: readonly string[];
}

const HEALTH_PATIENCE_MS = 3000;
/** A member says nothing until it has rewritten its file, which may hold 8 GiB. */
const DEFRAGMENT_PATIENCE_MS = 10 * 60_000;
const QUOTA_METRIC = "etcd_server_quota_backend_bytes ";
const HEALTH_KEY = btoa("health");
const SHA256_BYTES = 32;

/** Talks to one member. Failures carry etcd's own words, and the codes in gateway.ts. */
export class EtcdClient {
  readonly #gateway: Gateway;
  readonly #host: string;

  constructor(connection: EtcdConnection) {
    this.#gateway = new Gateway(connection);
    this.#host = connection.host;
  }

  /** As this member knows them, so it answers without quorum. A learner refuses. */
  async members(): Promise<EtcdMember[]> {
    const { members } = await this.#call<{ members: WireMember[] }>("cluster/member/list", {});
    return members.map(memberOf);
  }

  async status(patienceMs?: number): Promise<EtcdStatus> {
    const status = await this.#call<WireStatus>("maintenance/status", {}, patienceMs);
    return {
      memberId: toHex(status.header.member_id),
      leader: status.leader && status.leader !== "0" ? toHex(status.leader) : undefined,
      version: status.version,
      isLearner: status.isLearner ?? false,
      raftIndex: Number(status.raftIndex ?? 0),
      dbSize: Number(status.dbSize ?? 0),
      dbSizeInUse: Number(status.dbSizeInUse ?? 0),
      alarms: (status.errors ?? []).flatMap(alarmIn),
    };
  }

  /** The quota that the process runs with, if any. etcd 3.5 tells it only in its metrics. */
  async quota(): Promise<number | undefined> {
    const line = (await this.#gateway.lines("/metrics")).find((each) => each.startsWith(QUOTA_METRIC));
    const bytes = Number(line?.slice(QUOTA_METRIC.length));
    return bytes > 0 ? bytes : undefined;
  }

  /** Whether this member serves a linearizable read, which takes a quorum. One that cannot be reached does not. */
  async healthy(): Promise<boolean> {
    return (await failureOf(this.#call("kv/range", { key: HEALTH_KEY }, HEALTH_PATIENCE_MS))) === undefined;
  }

  /**
   * Why this member takes no write now. The probe is a transaction whose condition never holds: it meets the alarms
   * and reaches a majority's disks as any write does, and it changes no key and no revision.
   */
  async writeRefusal(): Promise<string | undefined> {
    const body = {
      compare: [{ key: HEALTH_KEY, target: "VERSION", result: "LESS", version: "0" }],
      success: [{ requestPut: { key: HEALTH_KEY } }],
    };
    return failureOf(this.#call("kv/txn", body, HEALTH_PATIENCE_MS));
  }

  /** Drops all history, on every member. The API server does that too, but not while etcd refuses writes. */
  async compact(): Promise<void> {
    const { header } = await this.#call<{ header: { revision: string } }>("kv/range", { key: HEALTH_KEY });
    await this.#call("kv/compaction", { revision: header.revision, physical: true }, DEFRAGMENT_PATIENCE_MS).catch(
      (error: unknown) => {
        if (!messageOf(error).includes("has been compacted")) throw error;
      },
    );
  }

  /** The same on all members that hold the same keys at the same revision. */
  async hash(): Promise<string> {
    type Hash = { header: { revision: string }; hash: number; compact_revision?: string };
    const { header, hash, compact_revision } = await this.#call<Hash>("maintenance/hashkv", {}, DEFRAGMENT_PATIENCE_MS);
    return `${header.revision} ${compact_revision} ${hash}`;
  }

  /** Gives this member's free pages back. It serves nothing meanwhile. */
  async defragment(): Promise<void> {
    await this.#call("maintenance/defragment", {}, DEFRAGMENT_PATIENCE_MS);
  }

  async disarm({ kind, memberId }: EtcdAlarm): Promise<void> {
    await this.#call("maintenance/alarm", { action: "DEACTIVATE", memberID: toDecimal(memberId), alarm: kind });
  }

  /** Gives the new member, and all members with it. */
  async addLearner(peerURL: string): Promise<EtcdMember & { readonly members: readonly EtcdMember[] }> {
    const body = { peerURLs: [peerURL], isLearner: true };
    const added = await this.#call<{ member: WireMember; members: WireMember[] }>("cluster/member/add", body);
    return { ...memberOf(added.member), members: added.members.map(memberOf) };
  }

  async promote(id: string): Promise<void> {
    await this.#call("cluster/member/promote", { ID: toDecimal(id) });
  }

  async remove(id: string): Promise<void> {
    await this.#call("cluster/member/remove", { ID: toDecimal(id) });
  }

  /** Only the leader accepts this. */
  async moveLeader(id: string): Promise<void> {
    await this.#call("maintenance/transfer-leadership", { targetID: toDecimal(id) });
  }

  async get(key: string): Promise<Buffer | undefined> {
    const body = { key: Buffer.from(key).toString("base64") };
    const { kvs: [found] = [] } = await this.#call<{ kvs?: { value?: string }[] }>("kv/range", body);
    return found && Buffer.from(found.value ?? "", "base64");
  }

  /** Writes what `etcdctl snapshot save` would, checks it against the digest at its end, and ends `to`. */
  async snapshot(to: Writable): Promise<void> {
    await pipeline(this.#snapshotBytes(), to);
  }

  async close(): Promise<void> {
    this.#gateway.close();
  }

  async *#snapshotBytes(): AsyncGenerator<Buffer> {
    const hash = createHash("sha256");
    let tail = Buffer.alloc(0);
    for await (const { result } of this.#gateway.messages<{ result: { blob?: string } }>("maintenance/snapshot", {})) {
      const bytes = Buffer.from(result.blob ?? "", "base64");
      const unhashed = Buffer.concat([tail, bytes]);
      hash.update(unhashed.subarray(0, -SHA256_BYTES));
      tail = unhashed.subarray(-SHA256_BYTES);
      yield bytes;
    }
    if (!hash.digest().equals(tail)) {
      throw new BootkeelError("etcd.snapshot-damaged", "the snapshot does not match its own digest", {
        where: this.#host,
        fix: "Take it again.",
      });
    }
  }

  async #call<T>(path: string, body: object, patienceMs?: number): Promise<T> {
    let answer: T | undefined;
    for await (const message of this.#gateway.messages<T>(path, body, patienceMs)) answer = message;
    if (answer !== undefined) return answer;
    throw new BootkeelError("etcd.refused", `etcd gave an empty answer to ${path}`, { where: this.#host });
  }
}

function failureOf(call: Promise<unknown>): Promise<string | undefined> {
  return call.then(() => undefined, onFailure(messageOf));
}

/** A status lists alarms among its errors, as `memberID:123 alarm:NOSPACE`. Unlike the alarm list, it needs no quorum. */
function alarmIn(error: string): EtcdAlarm[] {
  const [, id = "0", kind] = /(?:memberID:(\d+)\s+)?alarm:(\w+)/.exec(error) ?? [];
  return kind === "NOSPACE" || kind === "CORRUPT" ? [{ kind, memberId: toHex(id) }] : [];
}

function memberOf({ ID, name = "", peerURLs = [], clientURLs = [], isLearner = false }: WireMember): EtcdMember {
  return { id: toHex(ID), name, peerURLs, clientURLs, isLearner };
}

function toHex(decimal: string): string {
  return BigInt(decimal).toString(16);
}

function toDecimal(hex: string): string {
  return BigInt(`0x${hex}`).toString();
}
