import { join } from "node:path";
import { BadInput, BootkeelError, hasCode, messageOf } from "../base/errors.ts";
import { replaceFile } from "../base/files.ts";
import { readText } from "../base/text.ts";
import type { LoadedCluster } from "../config/loaded.ts";
import { formatLock, isPin, noPins, PIN_TABLES, type Pins, type PinTable, parseLock } from "./lock-format.ts";

export const UPDATE_COMMAND = "`bootkeel lock --update`";

/** The pins of one cluster. They are only ever added to: `lock --update` starts a new set. */
export class Lock {
  readonly path: string;
  readonly #pins: Pins;
  readonly #frozen: boolean;
  /** It starts a new set, and so keeps nothing of the file. */
  readonly #afresh: boolean;
  #changed = false;

  constructor(path: string, pins: Pins, frozen: boolean, afresh = true) {
    this.#afresh = afresh;
    this.path = path;
    this.#pins = pins;
    this.#frozen = frozen;
  }

  get(table: PinTable, key: string): string | undefined {
    return this.#pins[table].get(key);
  }

  entries(table: PinTable): ReadonlyMap<string, string> {
    return this.#pins[table];
  }

  /** Call before going to the network for a pin, so that `--locked` fails first. */
  expectChange(what: string): void {
    if (!this.#frozen) return;
    throw new BadInput("release.lock-outdated", `${what} is not pinned, and --locked forbids pinning it`, {
      where: this.path,
      fix: "Run `bootkeel lock` and commit the lock file, or leave out --locked.",
    });
  }

  pin(table: PinTable, key: string, value: string): void {
    const pinned = this.get(table, key);
    if (pinned === value) return;
    if (pinned !== undefined) {
      throw new BootkeelError("release.pin-mismatch", `${key} is not what the lock file pins`, {
        where: this.path,
        evidence: [`pinned:  ${pinned}`, `offered: ${value}`],
        fix: `If the change is expected, run ${UPDATE_COMMAND}.`,
      });
    }
    if (!isPin(table, value)) {
      throw new BootkeelError("release.bad-pin", `the source gave ${JSON.stringify(value)} for ${key}`, {
        fix: "Check the mirrors in the cluster file and in this computer's package configuration.",
      });
    }
    this.expectChange(key);
    this.#pins[table].set(key, value);
    this.#changed = true;
  }

  /** A copy to read from, in which `others` fill the gaps. */
  over(others: Pins): Lock {
    const merged = noPins();
    for (const table of PIN_TABLES) merged[table] = new Map([...others[table], ...this.#pins[table]]);
    return new Lock(this.path, merged, true);
  }

  text(): string {
    return formatLock(this.#pins);
  }

  async save(): Promise<void> {
    if (!this.#changed) return;
    this.#changed = false;
    try {
      // `serve` may have pinned OS images while `apply` waited for the machines.
      const now = this.#afresh ? undefined : await readText(this.path).catch(() => undefined);
      await replaceFile(this.path, (now ? this.over(parseLock(now, this.path)) : this).text());
    } catch (error) {
      this.#changed = true;
      throw new BootkeelError("release.lock-unwritable", `the lock file cannot be written: ${messageOf(error)}`, {
        where: this.path,
        fix: "Make its folder writable, or run `bootkeel lock` where it is and bring the lock file along.",
        cause: error,
      });
    }
  }
}

export async function readLock(loaded: LoadedCluster, frozen: boolean): Promise<Lock> {
  const path = join(loaded.directory, `${loaded.cluster.name}.lock`);
  const text = await readText(path).catch((error: unknown) => {
    if (hasCode(error, "ENOENT")) return undefined;
    throw new BootkeelError("release.lock-unreadable", `the lock file cannot be read: ${messageOf(error)}`, {
      where: path,
      fix: "Check that it is a file and that you may read it.",
    });
  });
  return new Lock(path, text === undefined ? noPins() : parseLock(text, path), frozen, false);
}

export function vanishedPin(what: string, evidence: readonly string[]): BootkeelError {
  return new BootkeelError(
    "release.pin-vanished",
    `${what} is pinned in the lock file, but its source no longer has it`,
    {
      evidence,
      fix: `Run ${UPDATE_COMMAND} to pin what the source has now.`,
    },
  );
}
