import { spawn } from "node:child_process";
import { once } from "node:events";
import pLimit from "p-limit";
import { BootkeelError, hasCode } from "../../base/errors.ts";
import { hasTerminal } from "../../base/process.ts";
import { lastLines } from "../checked.ts";
import { hung } from "../deadline.ts";
import { relay } from "../dial.ts";
import type { Host, RunOptions, RunResult } from "../host.ts";
import { type Outcome, runSession } from "../session.ts";
import { connectionProblem, noClient } from "./diagnose.ts";
import { type Engine, spawnDocker } from "./engine.ts";

/** With `ssh://` each command is a login, and sshd starts to drop connections when 10 are logging in. */
const logins = pLimit(8);

/** A container, reached with `docker exec`. Each script is a command of its own, so no connection is kept. */
export function dockerHost(engine: Engine, container: string, label: string): Host {
  let closing = new AbortController();
  const unreachable = (message: string, said = ""): BootkeelError =>
    new BootkeelError("host.unreachable", message, {
      where: label,
      evidence: lastLines(said, 2),
      fix: "Start it with `bootkeel apply`.",
    });

  async function run(script: string, options: RunOptions = {}): Promise<RunResult> {
    const signal = AbortSignal.any([closing.signal, ...(options.signal ? [options.signal] : [])]);
    const outcome = await exec(engine, container, script, { ...options, signal });
    if (outcome.kind === "not-started") {
      throw connectionProblem(engine.label, outcome.said) ?? unreachable("its container is not running", outcome.said);
    }
    if (outcome.kind === "hung") throw hung(label, outcome.started, outcome.ms);
    if (outcome.kind !== "finished") throw unreachable("its container stopped, or the engine did");
    return outcome.result;
  }

  const host: Host = {
    label,
    run,
    dial: async (address, port) => relay(host, address, port),
    async interactive(command) {
      await run(":");
      // As with ssh, one word is a line for the shell. Several keep their boundaries.
      const line = command.length > 1 ? command : ["bash", ...(command[0] ? ["-c", command[0]] : ["--login"])];
      const terminal = hasTerminal() && process.stdout.isTTY ? ["--tty"] : [];
      const args = [...engine.flags, "exec", "--interactive", ...terminal, "--workdir", "/root", container, ...line];
      const child = spawn("docker", args, { stdio: "inherit", env: { ...process.env, DOCKER_CLI_HINTS: "false" } });
      await once(child, "exit");
      return child.exitCode ?? 1;
    },
    async close() {
      closing.abort(unreachable("the connection to it was closed"));
      closing = new AbortController();
    },
  };
  return host;
}

/** Holds one of the logins only until the container answers, since a script may run for as long as Bootkeel does. */
function exec(engine: Engine, container: string, script: string, options: RunOptions): Promise<Outcome> {
  return new Promise((resolve, reject) => {
    const logIn = (answered: () => void): void => {
      options.signal?.throwIfAborted();
      const shell = (command: string): ReturnType<typeof spawnDocker> => {
        const child = spawnDocker(engine, ["exec", "--interactive", container, "sh", "-c", command]);
        child.stdout.once("data", answered);
        return child;
      };
      runSession(shell, script, undefined, options)
        .then(resolve, (error) => reject(hasCode(error, "ENOENT") && error.path === "docker" ? noClient() : error))
        .finally(answered);
    };
    logins(() => new Promise<void>(logIn)).catch(reject);
  });
}
