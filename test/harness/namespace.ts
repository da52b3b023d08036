import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { type Exec, exec } from "../../src/agent/system.ts";

/** A network namespace with no name and no way out. It ends with its processes, so a killed test leaves nothing. */
export class Namespace {
  readonly #holder = spawn("unshare", ["--net", "sh", "-c", "ip link set lo up && echo ready && exec cat"]);
  readonly #children: ChildProcessWithoutNullStreams[] = [this.#holder];

  static async create(): Promise<Namespace> {
    const namespace = new Namespace();
    await new Promise((resolve, reject) => {
      namespace.#holder.stdout.once("data", resolve);
      namespace.#holder.stderr.once("data", (text) => reject(new Error(`no network namespace (root?): ${text}`)));
    });
    return namespace;
  }

  get pid(): number {
    return this.#holder.pid as number;
  }

  readonly exec: Exec = (command, input) => exec(["nsenter", "--net", "--target", `${this.pid}`, ...command], input);

  sh(script: string): Promise<string> {
    return this.exec(["sh", "-e"], script);
  }

  spawn(command: readonly string[], env: NodeJS.ProcessEnv = {}): ChildProcessWithoutNullStreams {
    const args = ["--net", "--target", `${this.pid}`, "setpriv", "--pdeathsig", "KILL", ...command];
    const child = spawn("nsenter", args, { env: { PATH: process.env.PATH, ...env } });
    this.#children.push(child);
    return child;
  }

  async destroy(): Promise<void> {
    const running = this.#children.filter((child) => child.exitCode === null && child.signalCode === null);
    await Promise.all(running.map((child) => child.kill("SIGKILL") && once(child, "exit")));
  }
}
