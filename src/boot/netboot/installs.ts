import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import pLimit from "p-limit";
import { BootkeelError } from "../../base/errors.ts";
import { readIfPresent, replaceFile } from "../../base/files.ts";
import { knownHostsFile, pinnedKey } from "../../host/ssh/known-hosts.ts";

const MOST_STRANGERS = 100;

export interface InstallRecord {
  readonly installed: boolean;
  /** The operator has asked for its disk to be erased, so the system that still runs there must not be set up. */
  readonly reinstall?: boolean;
  /** The address that fetched its config. */
  readonly claimant?: string;
}

/** A machine that asked to boot, and is not in the file. */
export interface Stranger {
  readonly mac: string;
  readonly address: string;
  readonly seen: string;
}

export interface Card {
  readonly name: string;
  readonly mac: string;
}

/** What is known of each network card, a file each, since `serve` and `apply` both write while the other runs. It outlasts `destroy`. */
export class Installs {
  readonly #stateDirectory: string;
  readonly #folder: string;
  readonly #inTurn = pLimit(1);

  constructor(stateDirectory: string) {
    this.#stateDirectory = stateDirectory;
    this.#folder = join(stateDirectory, "netboot");
  }

  /** So that a lost record or a new card erases no disk, a name that was installed or logged in to stays installed. */
  async get({ name, mac }: Card): Promise<InstallRecord> {
    const record = (await this.#read<InstallRecord>(mac)) ?? { installed: false };
    if (record.installed || record.reinstall) return record;
    const known =
      pinnedKey({ file: knownHostsFile(this.#stateDirectory), name }) ?? (await this.#read(`machine-${name}`));
    return known ? { installed: true } : record;
  }

  async set({ name, mac }: Card, record: InstallRecord): Promise<void> {
    await this.#write(mac, record);
    if (record.installed) await this.#write(`machine-${name}`, { mac });
  }

  async strangers(): Promise<readonly Stranger[]> {
    return (await this.#read<{ machines: Stranger[] }>("unknown"))?.machines ?? [];
  }

  /** Whether it is new to the list. */
  noteStranger(mac: string, address: string): Promise<boolean> {
    return this.#inTurn(async () => {
      const known = await this.strangers();
      if (known.some((each) => each.mac === mac)) return false;
      const machines = [...known, { mac, address, seen: new Date().toISOString() }].slice(-MOST_STRANGERS);
      await this.#write("unknown", { machines });
      return true;
    });
  }

  #path(key: string): string {
    return join(this.#folder, `${key.replaceAll(":", "-")}.json`);
  }

  async #read<T>(key: string): Promise<T | undefined> {
    const text = await readIfPresent(this.#path(key));
    if (text === undefined) return undefined;
    const { version, ...record } = Object(await new Response(text).json().catch(() => undefined));
    if (version === 1) return record;
    const [code, message, fix] =
      version > 1
        ? ["netboot.newer-format", "a newer Bootkeel wrote it", "Upgrade Bootkeel."]
        : ["netboot.damaged-record", "it is not the JSON that Bootkeel wrote", "Restore it from version control."];
    throw new BootkeelError(code, message, { where: this.#path(key), fix });
  }

  async #write(key: string, record: object): Promise<void> {
    await mkdir(this.#folder, { recursive: true });
    await replaceFile(this.#path(key), `${JSON.stringify({ version: 1, ...record })}\n`);
  }
}
