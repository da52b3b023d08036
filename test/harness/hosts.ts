import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { connect, type Server, type Socket } from "node:net";
import { join } from "node:path";
import { quote } from "../../src/base/shell.ts";
import type { RunResult } from "../../src/host/host.ts";
import { hostContainer, stopHost } from "../../src/platforms/sandbox/boot.ts";
import { isRunning, runc } from "../../src/platforms/sandbox/containers.ts";
import { networkFile } from "../../src/platforms/sandbox/network.ts";
import type { Sandbox } from "../../src/platforms/sandbox/record.ts";
import { destroySandbox } from "../../src/platforms/sandbox/sandbox.ts";
import { Command } from "./command.ts";

const LISTEN = `const server = net.createServer().listen(Number(process.argv[1]), "::", () =>
  process.send("", server, () => process.exit()))`;

const DIAL = `const socket = net.connect(Number(process.argv[2]), process.argv[1], () =>
  process.send("", socket, () => process.exit())).on("error", (error) => process.send(error.message, () => process.exit()))`;

const LOGS = {
  "journal.log": "journalctl --no-pager --output short-precise",
  "pods.log": "tail -n 300 /var/log/pods/*/*/*.log",
  "system.log": "ps axf; systemctl --failed; ip address; ip route; ip -6 route; ss -ltnp; nft list ruleset",
};

/** A test's hands on the hosts of a sandbox. It does not go through SSH, so it works on a broken host too. */
export class Hosts {
  readonly sandbox: Sandbox;
  readonly #boot: (names: readonly string[]) => Promise<void>;

  constructor(sandbox: Sandbox, boot: (names: readonly string[]) => Promise<void>) {
    this.sandbox = sandbox;
    this.#boot = boot;
  }

  get names(): string[] {
    const directory = join(this.sandbox.directory, "hosts");
    return existsSync(directory) ? readdirSync(directory) : [];
  }

  #command(name: string, script: string, stdin?: string): Command {
    return new Command([...runc(this.sandbox).split(" "), "exec", hostContainer(name), "sh", "-c", script], { stdin });
  }

  /** Runs a script as root on a host, whatever its exit status. */
  exec(name: string, script: string, stdin?: string): Promise<RunResult> {
    return this.#command(name, script, stdin).result;
  }

  /** Runs a script under `set -e`, and gives its standard output or throws. */
  sh(name: string, script: string, stdin?: string): Promise<string> {
    return this.#command(name, `set -e\n${script}`, stdin).succeeds();
  }

  async writeFile(name: string, path: string, content: string): Promise<void> {
    await this.sh(name, `mkdir -p "$(dirname ${quote(path)})"; cat >${quote(path)}`, content);
  }

  async powerOff(...names: readonly string[]): Promise<void> {
    await Promise.all(names.map((name) => stopHost(this.sandbox, name)));
  }

  /** Returns when sshd answers. */
  powerOn(...names: readonly string[]): Promise<void> {
    return this.#boot(names);
  }

  /** A command line that runs on the hosts' network, where their addresses work and there is no way out. */
  onNetwork(command: readonly string[]): string[] {
    return ["nsenter", `--net=${networkFile(this.sandbox)}`, ...command];
  }

  /** Makes a server on the test's loopback answer on the same port of the hosts' gateway. */
  async expose(port: number): Promise<Server> {
    const server = await this.#handleFrom<Server>(LISTEN, String(port));
    return server.unref().on("connection", (client) => {
      const upstream = connect({ host: "127.0.0.1", port, noDelay: true });
      client.setNoDelay().on("error", () => upstream.destroy());
      upstream.on("error", () => client.destroy());
      client.pipe(upstream).pipe(client);
    });
  }

  /** Connects the test's own process to an address on the hosts' network. */
  dial(host: string, port: number): Promise<Socket> {
    return this.#handleFrom(DIAL, host, String(port));
  }

  /** A socket stays in the network where it was made, whichever process holds it. */
  async #handleFrom<Handle>(code: string, ...words: readonly string[]): Promise<Handle> {
    const [program = "", ...args] = this.onNetwork([process.execPath, "-e", code, ...words]);
    const child: ChildProcess = spawn(program, args, { stdio: ["ignore", "inherit", "inherit", "ipc"] });
    const [problem, handle] = (await once(child, "message")) as [string, Handle | undefined];
    if (!handle) throw new Error(problem);
    return handle;
  }

  async saveLogs(directory: string): Promise<void> {
    const running = this.names.filter((name) => isRunning(this.sandbox, hostContainer(name)));
    await Promise.all(
      running.map(async (name) => {
        mkdirSync(join(directory, name), { recursive: true });
        for (const [file, script] of Object.entries(LOGS)) {
          const { stdout, stderr } = await this.exec(name, `timeout 20 sh -c ${quote(script)}`);
          writeFileSync(join(directory, name, file), stdout + stderr);
        }
      }),
    );
  }

  destroy(): Promise<void> {
    return destroySandbox(this.sandbox);
  }
}
