import { randomBytes } from "node:crypto";
import { readFileSync, readlinkSync } from "node:fs";
import { hostname, userInfo } from "node:os";
import { BootkeelError, tried } from "../../base/errors.ts";
import { isAlive } from "../../base/process.ts";
import type { Machine } from "../../config/machine.ts";
import type { Connections } from "../run/connections.ts";
import { type LockHolder, type LockRecord, parseLockRecord } from "./record.ts";
import { type LockRequest, lockRequestScript } from "./scripts.ts";

export const RENEW_EVERY_MS = 20_000;

/** What one controller said: it took the record, it holds someone else's, or it did not answer. */
type Vote = "taken" | LockRecord | undefined;

/** Sends a request to a controller, and gives what its script printed. */
export type Poll = (controller: Machine, request: LockRequest) => Promise<string>;

export function pollOverHosts(connections: Connections): Poll {
  return async (controller, request) => (await connections.host(controller).run(lockRequestScript(request))).stdout;
}

/** One writer at a time: an expiring record on a majority of the controllers. */
export class ClusterLock {
  readonly #poll: Poll;
  readonly #token = randomBytes(12).toString("hex");
  readonly #holder: LockHolder;
  #controllers: readonly Machine[];
  #absent: readonly Machine[] = [];
  /** Those that have ever taken it, since one that missed a renewal may be back in time to release it. */
  #holding: readonly Machine[] = [];
  #timer: NodeJS.Timeout | undefined;
  #renewal: Promise<unknown> = Promise.resolve();

  private constructor(poll: Poll, controllers: readonly Machine[], command: string) {
    this.#poll = poll;
    this.#controllers = controllers;
    const user = tried(() => userInfo().username) ?? `uid ${process.getuid?.()}`;
    const identity = { user, computer: hostname(), processSpace: processSpace(), pid: process.pid };
    this.#holder = { version: 1, ...identity, command, since: new Date().toISOString() };
  }

  /**
   * `seen` holds the records as they were when the cluster was observed, by controller. If they have changed,
   * someone has been at work since, and `undisturbed` is false. `absent` controllers are known not to answer.
   */
  static async take(
    poll: Poll,
    controllers: readonly Machine[],
    options: {
      readonly command: string;
      readonly absent: readonly Machine[];
      readonly seen?: Readonly<Record<string, LockRecord | undefined>>;
    },
  ): Promise<{ lock: ClusterLock; undisturbed: boolean }> {
    const lock = new ClusterLock(poll, controllers, options.command);
    lock.#absent = options.absent;
    const seen = (controller: Machine): string => options.seen?.[controller.name]?.token ?? "";
    for (const record of Object.values(options.seen ?? {})) refuseIfHeld(record);
    let votes = await lock.#write(seen);
    const undisturbed = votes.every((vote) => typeof vote !== "object");
    try {
      if (!undisturbed) {
        const found = votes.map((vote) => (typeof vote === "object" ? vote : undefined));
        for (const record of found) refuseIfHeld(record);
        votes = await lock.#write((controller) => found[controllers.indexOf(controller)]?.token ?? "");
      }
      lock.#count(votes);
    } catch (error) {
      await lock.release();
      throw error;
    }
    lock.#timer = setInterval(() => void lock.confirm().catch(() => {}), RENEW_EVERY_MS).unref();
    return { lock, undisturbed };
  }

  /** Renews the lock, and fails if it has been broken or taken over. Called before each disruptive step. */
  async confirm(): Promise<void> {
    const renewal = this.#renewal.then(() => this.#write(() => ""));
    this.#renewal = renewal;
    this.#count(await renewal);
  }

  /** A controller that has left the cluster no longer counts towards the majority. */
  forget(machine: Machine): void {
    const stays = ({ name }: Machine): boolean => name !== machine.name;
    this.#controllers = this.#controllers.filter(stays);
    this.#absent = this.#absent.filter(stays);
    this.#holding = this.#holding.filter(stays);
  }

  async release(): Promise<void> {
    clearInterval(this.#timer);
    await this.#renewal;
    // One that cannot be told lets it expire.
    await Promise.allSettled(this.#holding.map((controller) => this.#poll(controller, { token: this.#token })));
  }

  async #write(replaces: (controller: Machine) => string): Promise<Vote[]> {
    const controllers = this.#controllers;
    const vote = async (controller: Machine): Promise<Vote> => {
      const request = { token: this.#token, take: { holder: this.#holder, replaces: replaces(controller) } };
      const [first = "", record = ""] = (await this.#poll(controller, request).catch(() => "")).split("\n");
      return first === "taken" ? "taken" : parseLockRecord(record, Number(first));
    };
    const votes = await Promise.all(controllers.map(vote));
    this.#holding = controllers.filter((each, index) => votes[index] === "taken" || this.#holding.includes(each));
    return votes;
  }

  #count(votes: readonly Vote[]): void {
    const taken = votes.filter((vote) => vote === "taken").length;
    const others = votes.filter((vote) => typeof vote === "object");
    for (const record of others) refuseIfHeld(record);
    const total = votes.length + this.#absent.length;
    if (taken * 2 > total) return;
    if (others.length > 0) {
      throw new BootkeelError("lock.lost", "this run's lock on the cluster was broken or taken over", {
        fix: "Nothing more was changed. Find out who did that, then run the command again.",
      });
    }
    throw new BootkeelError("lock.no-majority", `only ${taken} of ${total} control-plane nodes answer`, {
      evidence: [...this.#absent, ...this.#controllers.filter((_, index) => !votes[index])].map(
        ({ name }) => `${name} does not answer`,
      ),
      fix: "Changes need a majority of the control-plane nodes. Bring them back, or use `bootkeel backup restore`.",
    });
  }
}

export function describeHolder({ user, computer, pid, command, since }: LockHolder): string {
  return `${user} on ${computer} (\`${command}\`, process ${pid}, since ${since})`;
}

export function isHeld(record: LockRecord | undefined): record is LockRecord {
  if (!record || record.secondsLeft <= 0) return false;
  return record.holder.processSpace !== processSpace() || isAlive(record.holder.pid);
}

export function refuseIfHeld(record: LockRecord | undefined): void {
  if (!isHeld(record)) return;
  throw new BootkeelError("lock.held", `the cluster is locked by ${describeHolder(record.holder)}`, {
    fix: `Wait for that run. If it is dead, the lock expires in ${record.secondsLeft} s, or \`bootkeel unlock\` breaks it now.`,
  });
}

function processSpace(): string {
  const boot = (): string => readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim();
  return tried(() => `${hostname()} ${boot()} ${readlinkSync("/proc/self/ns/pid")}`) ?? hostname();
}
