import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import type { BootkeelError } from "../../base/errors.ts";
import { hasTerminal } from "../../base/process.ts";
import type { Secret } from "../../base/secret.ts";
import { quoteAll } from "../../base/shell.ts";
import { hung } from "../deadline.ts";
import { relay } from "../dial.ts";
import type { Host, RunOptions, RunResult } from "../host.ts";
import { runSession } from "../session.ts";
import { abortable } from "./abortable.ts";
import { Connection } from "./connection.ts";
import { unreachable } from "./diagnose.ts";
import { noRootShell, wrongSudoPassword } from "./elevation.ts";
import type { Endpoint } from "./endpoint.ts";
import { forbidsForwarding, forward } from "./forward.ts";
import type { Master } from "./master.ts";

interface SshOptions {
  readonly label: string;
  /** Asked at each login, since a platform may know the port only once the machine is made. */
  readonly endpoint: () => Omit<Endpoint, "label">;
  readonly sudoPassword?: Secret;
}

/** sshd allows 10 a connection unless told otherwise. */
const SESSIONS = 8;
const SESSION_ATTEMPTS = 4;

export function sshHost(options: SshOptions): Host {
  return new SshHost(options);
}

class SshHost implements Host {
  readonly label: string;
  readonly #connection: Connection;
  readonly #sudoPassword: Secret | undefined;
  readonly #sessions = pLimit(SESSIONS);
  #passwordCheck: Promise<unknown> | undefined;
  #wrongPassword: BootkeelError | undefined;
  #relays = false;

  constructor({ label, endpoint, sudoPassword }: SshOptions) {
    this.label = label;
    this.#connection = new Connection(() => ({ ...endpoint(), label }));
    this.#sudoPassword = sudoPassword;
  }

  async run(script: string, options: RunOptions = {}): Promise<RunResult> {
    options.signal?.throwIfAborted();
    if (this.#sudoPassword) await abortable(this.#checkPassword(), options.signal);
    return abortable(this.#run(script, options), options.signal);
  }

  async dial(address: string, port: number): Promise<Duplex> {
    const master = await this.#connection.master();
    this.#relays ||= forbidsForwarding(master);
    return (!this.#relays && (await forward(master, this.label, address, port))) || relay(this, address, port);
  }

  async interactive(command: readonly string[]): Promise<number> {
    const master = await this.#connection.master();
    // As with ssh, one word is a line for the shell. Several keep their boundaries.
    const line = command.length > 1 ? [quoteAll(command)] : command;
    const options = ["-o", "LogLevel=ERROR", hasTerminal() && process.stdout.isTTY ? "-t" : "-T", "--"];
    const child = spawn("ssh", master.clientArguments(options, line), { stdio: "inherit" });
    await once(child, "exit");
    return child.exitCode ?? 1;
  }

  close(): Promise<void> {
    return this.#connection.close();
  }

  /** One session goes first, because several wrong tries at once would lock the account. */
  #checkPassword(): Promise<unknown> {
    this.#passwordCheck ??= this.#run(":", {}).catch((error: unknown) => {
      if (error !== this.#wrongPassword) this.#passwordCheck = undefined;
      throw error;
    });
    return this.#passwordCheck;
  }

  async #run(script: string, options: RunOptions): Promise<RunResult> {
    for (let attempt = 1; ; attempt++) {
      const master = await this.#connection.master();
      const outcome = await this.#sessions(() => {
        options.signal?.throwIfAborted();
        const shell = (command: string) => spawn("ssh", master.clientArguments(["-T"], [command]), { detached: true });
        return runSession(shell, script, this.#sudoPassword, options);
      });
      if (outcome.kind === "finished") return outcome.result;
      if (outcome.kind === "hung") throw hung(this.label, outcome.started, outcome.ms);
      if (outcome.kind === "wrong-password") {
        this.#wrongPassword = wrongSudoPassword(this.label);
        throw this.#wrongPassword;
      }
      if (outcome.kind === "not-started" && !outcome.sshFailed) throw noRootShell(this.label, outcome.said);

      // A master that is dying takes a moment to say why.
      await sleep(50);
      const silent = !master.alive && master.log.includes("not responding");
      if (outcome.kind === "lost" || silent || attempt === SESSION_ATTEMPTS) throw this.#lost(master);
      // A lower MaxSessions shows as refused sessions.
      if (outcome.said.includes("Session open refused")) {
        this.#sessions.concurrency = Math.min(this.#sessions.concurrency, Math.max(1, SESSIONS >> attempt));
      }
    }
  }

  #lost(master: Master): BootkeelError {
    return unreachable(this.label, "the SSH connection was lost", master.log);
  }
}
