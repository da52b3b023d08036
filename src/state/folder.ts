import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, rm, rmdir } from "node:fs/promises";
import { join } from "node:path";
import { BadInput, BootkeelError, hasCode, ignoring } from "../base/errors.ts";
import { quietTask, type Task } from "../base/events.ts";
import { createFile, readIfPresent, replaceFile } from "../base/files.ts";
import type { Pki } from "../pki/pki.ts";
import { isLost } from "../pki/recover.ts";
import { withRemoved } from "./exposure.ts";
import { canonical, formatStateFile, macOf, type StateFile, splitPki } from "./format.ts";
import { identityPath, ownRecipient } from "./identity.ts";
import { lockedError, type OpenedState, openState } from "./opened.ts";
import { type ClusterRecord, EMPTY_RECORD, type Recovery, STATE_VERSION, storedRecord } from "./record.ts";
import { sealVault } from "./vault.ts";

/** One file holds it all, so that a rename changes it as a whole. */
const FILE_NAME = "state.json";
const FILE_MODE = 0o644;
const ANCESTORS_KEPT = 100;
const ANCESTOR_LENGTH = 8;

export interface StateChange {
  readonly pki?: Pki;
  readonly record?: ClusterRecord;
  readonly recipients?: readonly string[];
}

/** A cluster's identity, keys and record, on the operator's computer. */
export class StateFolder {
  readonly directory: string;
  readonly name: string;
  readonly clusterId: string;
  #saved: OpenedState | undefined;
  #recovery: (() => Promise<Recovery>) | undefined;
  #saving: Promise<unknown> = Promise.resolve();

  private constructor(directory: string, name: string, clusterId: string, saved?: OpenedState) {
    this.directory = directory;
    this.name = name;
    this.clusterId = clusterId;
    this.#saved = saved;
  }

  /** Opens locked if no identity fits: everything public can be read, and secrets throw when revealed. */
  static async open(directory: string): Promise<StateFolder | undefined> {
    const path = join(directory, FILE_NAME);
    const text = await readIfPresent(path);
    if (text === undefined) return undefined;
    const saved = await openState(text, path);
    return new StateFolder(directory, saved.file.name, saved.file.clusterId, saved);
  }

  /** Writes nothing until it is saved. */
  static async create(directory: string, name: string): Promise<StateFolder> {
    return new StateFolder(directory, name, randomBytes(16).toString("hex"));
  }

  /** Writes an exported copy to `directory`. It replaces only the same cluster's state, and never a later one. */
  static async importCopy(directory: string, text: string): Promise<StateFolder> {
    const copy = await openState(text, "the copy of the state");
    const { name, clusterId, generation } = copy.file;
    const present = await StateFolder.open(directory);
    if (present && (present.clusterId !== clusterId || present.generation > generation)) {
      const holds = present.clusterId === clusterId ? "a later state of this cluster" : "another cluster's state";
      throw new BootkeelError("state.exists", `the state folder already holds ${holds}`, {
        where: directory,
        fix: "Move it away, or name another folder with --state.",
      });
    }
    const folder = present ?? new StateFolder(directory, name, clusterId);
    await folder.#write(copy);
    return folder;
  }

  /** 0 until first saved. */
  get generation(): number {
    return this.#saved?.file.generation ?? 0;
  }

  /** Whether it is on disk. */
  get exists(): boolean {
    return existsSync(this.#path);
  }

  get unlocked(): boolean {
    return !this.#saved || this.#saved.vault !== undefined;
  }

  get recipients(): readonly string[] {
    return this.#saved?.file.recipients ?? [];
  }

  get pki(): Pki | undefined {
    return this.#saved?.pki;
  }

  get record(): ClusterRecord {
    return this.#saved?.file.record ?? EMPTY_RECORD;
  }

  /** Throws the error that says how to unlock it. */
  requireUnlocked(): void {
    if (!this.unlocked) throw lockedError(this.#path, this.recipients);
  }

  /** Does nothing if nothing differs. `task` is told where the age identity is, if this makes it. */
  save(next: StateChange, task: Task = quietTask): Promise<void> {
    const saved = this.#saving.then(() => this.#save(next, task));
    this.#saving = saved.catch(() => {});
    return saved;
  }

  /** Has the next save that changes anything add a recovery recipient, so that a run which saves nothing makes no key. */
  addAtNextSave(make: () => Promise<Recovery>): void {
    this.#recovery = make;
  }

  /** For a state whose every key is lost: replaces its secrets with these, encrypted to this user alone. */
  async rekey(pki: Pki, task: Task): Promise<void> {
    const record = { ...withRemoved(this.record, pki, this.recipients), recovery: undefined };
    await this.#store({ pki, record, recipients: [await firstRecipient(task)] });
  }

  /**
   * Takes a copy that descends from this state, and says whether it did. A controller could forge a whole file, but not
   * one that holds the root CA's key, which is on no machine.
   */
  async fastForward(text: string): Promise<boolean> {
    const [ours, root] = [this.#saved, this.pki?.authorities.root.current.key];
    if (!ours?.vault || !root || isLost(root)) return false;
    const copy = await openState(text, "a control-plane node's copy of the state");
    const ancestor = copy.file.ancestors?.split(" ")[copy.file.generation - this.generation - 1];
    if (ancestor !== ours.file.mac.slice(0, ANCESTOR_LENGTH)) return false;
    if (copy.vault?.secrets[root.digest] !== root.reveal()) return false;
    await this.#write(copy);
    return true;
  }

  /** The whole state, its secrets still encrypted. */
  exportCopy(): string {
    if (!this.#saved) throw new BootkeelError("state.unsaved", "the state has not been saved yet");
    return formatStateFile(this.#saved.file);
  }

  /** Removes the state file, and the folder if that leaves it empty. */
  async discard(): Promise<void> {
    await rm(this.#path, { force: true });
    await rmdir(this.directory).catch(ignoring("ENOTEMPTY", "ENOENT", "ENOTDIR", "EBUSY"));
  }

  /** Holds the backups that upgrades and takeovers make. `discard` leaves it. */
  get backupDirectory(): string {
    return join(this.directory, "backups");
  }

  get #path(): string {
    return join(this.directory, FILE_NAME);
  }

  async #save(next: StateChange, task: Task): Promise<void> {
    const before = this.#saved;
    const pki = next.pki ?? this.pki;
    const record = storedRecord({ ...(next.record ?? this.record), recovery: this.record.recovery });
    const recipients = [...new Set(next.recipients ?? before?.file.recipients ?? [await firstRecipient(task)])];
    const contents = { recipients, record, trust: pki && splitPki(pki).stored };
    if (before && canonical({ ...before.file, ...contents }) === canonical(before.file)) return;
    this.requireUnlocked();
    if (recipients.length === 0) {
      throw new BadInput("state.no-recipient", "nobody could read a state with no recipients", {
        fix: "Add another recipient first.",
      });
    }
    const recovery = record.recovery ?? (await this.#recovery?.());
    const added = recovery && !record.recovery ? [recovery.recipient] : [];
    await this.#store({ pki, record: { ...record, recovery }, recipients: [...new Set([...recipients, ...added])] });
  }

  async #store({ pki, record, recipients }: Required<Omit<StateChange, "pki">> & StateChange): Promise<void> {
    const before = this.#saved;
    const { stored, secrets } = pki ? splitPki(pki) : { stored: undefined, secrets: [] };
    const values = Object.fromEntries(secrets.map((secret) => [secret.digest, secret.reveal()]));
    // Encryption is random, so it is kept while it can be: a diff then shows only what changed.
    const { vault, sealed } =
      before?.vault && canonical([values, recipients]) === canonical([before.vault.secrets, this.recipients])
        ? { vault: before.vault, sealed: before.file.secrets }
        : await sealVault(values, recipients);
    const { name, clusterId, generation } = this;
    const header = { version: STATE_VERSION, name, clusterId, generation: generation + 1 } as const;
    const ancestors = before && lineageOf(before.file);
    const unsigned = { ...header, ancestors, recipients, record, trust: stored, secrets: sealed };
    const file = { ...unsigned, mac: macOf(unsigned, vault.macKey) };
    await this.#write({ text: formatStateFile(file), file, vault, pki });
  }

  async #write(state: OpenedState): Promise<void> {
    const expected = this.#saved?.text;
    const changed = new BootkeelError("state.changed", "the state folder changed while this command ran", {
      where: this.directory,
      fix: "Let the other Bootkeel or git command finish, then run this one again.",
    });
    await mkdir(this.directory, { recursive: true });
    if (expected === undefined) {
      await createFile(this.#path, state.text, FILE_MODE).catch((error: unknown) => {
        throw hasCode(error, "EEXIST") ? changed : error;
      });
    } else {
      await replaceFile(this.#path, state.text, FILE_MODE, async () => {
        if ((await readIfPresent(this.#path)) !== expected) throw changed;
      });
    }
    this.#saved = state;
  }
}

function lineageOf({ mac, ancestors }: StateFile): string {
  return [mac.slice(0, ANCESTOR_LENGTH), ...(ancestors?.split(" ") ?? [])].slice(0, ANCESTORS_KEPT).join(" ");
}

async function firstRecipient(task: Task): Promise<string> {
  const { recipient, created } = await ownRecipient();
  if (created) {
    const message = `Made your key, ${identityPath()}. Keep a copy: the cluster's secrets cannot be read without it.`;
    task.emit({ type: "notice", message });
  }
  return recipient;
}
