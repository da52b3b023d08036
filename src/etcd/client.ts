import { createHash } from "node:crypto";
import type { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { BootkeelError } from "../base/errors.ts";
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
  readonly clusterId: string;
  /** Absent while this member knows of no leader. */
  readonly leader: string | undefined;
  readonly version: string;
  readonly isLearner: boolean;
  readonly raftIndex: number;
  readonly dbSize: number;
}

// The gateway writes 64-bit numbers as decimal text, and leaves out fields that are zero or empty.
type WireMember = Partial<Omit<EtcdMember, "id">> & { readonly ID: string };

interface WireStatus {
  readonly header: { readonly cluster_id: string; readonly member_id: string };
  readonly version: string;
  readonly leader?: string;
  readonly isLearner?: boolean;
  readonly raftIndex?: string;
  readonly dbSize?: string;
}

const HEALTH_PATIENCE_MS = 3000;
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

  async status(): Promise<EtcdStatus> {
    const status = await this.#call<WireStatus>("maintenance/status", {});
    return {
      memberId: toHex(status.header.member_id),
      clusterId: toHex(status.header.cluster_id),
      leader: status.leader && status.leader !== "0" ? toHex(status.leader) : undefined,
      version: status.version,
      isLearner: status.isLearner ?? false,
      raftIndex: Number(status.raftIndex ?? 0),
      dbSize: Number(status.dbSize ?? 0),
    };
  }

  /** Whether this member serves a linearizable read, which takes a quorum. */
  async healthy(): Promise<boolean> {
    try {
      await this.#call("kv/range", { key: btoa("health") }, HEALTH_PATIENCE_MS);
      return true;
    } catch (error) {
      if (error instanceof BootkeelError && /^(etcd\.|host\.unreachable)/.test(error.code)) return false;
      throw error;
    }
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

function memberOf({ ID, name = "", peerURLs = [], clientURLs = [], isLearner = false }: WireMember): EtcdMember {
  return { id: toHex(ID), name, peerURLs, clientURLs, isLearner };
}

function toHex(decimal: string): string {
  return BigInt(decimal).toString(16);
}

function toDecimal(hex: string): string {
  return BigInt(`0x${hex}`).toString();
}
