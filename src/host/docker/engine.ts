import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { BootkeelError, hasCode } from "../../base/errors.ts";
import { lastLines } from "../checked.ts";
import type { RunResult } from "../host.ts";
import { connectionProblem, noClient } from "./diagnose.ts";

/** An engine, reached through the user's `docker`, which brings contexts, TLS and `ssh://`. */
export interface Engine {
  /** For errors. */
  readonly label: string;
  /** What comes before every command, such as `--context prod`. */
  readonly flags: readonly string[];
}

export const DEFAULT_ENGINE: Engine = { label: "docker", flags: [] };

export interface DockerOptions {
  readonly signal?: AbortSignal;
  readonly stdin?: string | Readable;
}

export function spawnDocker({ flags }: Engine, args: readonly string[]): ChildProcessWithoutNullStreams {
  // A session of its own outlasts Ctrl-C, for the clean-up. On Windows it would open a console.
  return spawn("docker", [...flags, ...args], { detached: process.platform !== "win32", windowsHide: true });
}

/** A command that the engine refuses gives a result. One that does not reach the engine throws. */
export async function tryDocker(
  engine: Engine,
  args: readonly string[],
  { signal, stdin }: DockerOptions = {},
): Promise<RunResult> {
  signal?.throwIfAborted();
  const child = spawnDocker(engine, args);
  const closed = once(child, "close", { signal });
  child.stdin?.on("error", () => {});
  if (typeof stdin === "object") stdin.on("error", (error) => child.emit("error", error)).pipe(child.stdin);
  else child.stdin?.end(stdin);
  try {
    const [, stdout, stderr] = await Promise.all([closed, text(child.stdout), text(child.stderr)]);
    const code = child.exitCode ?? 1;
    const problem = code !== 0 && connectionProblem(engine.label, stderr);
    if (problem) throw problem;
    return { code, stdout, stderr };
  } catch (error) {
    child.kill();
    if (signal?.aborted) throw signal.reason;
    throw child.pid === undefined && hasCode(error, "ENOENT", "EACCES") ? noClient() : error;
  }
}

/** Runs a command that must succeed, and gives its standard output. `what` completes "could not ...". */
export async function docker(
  engine: Engine,
  args: readonly string[],
  what: string,
  options?: DockerOptions,
): Promise<string> {
  const result = await tryDocker(engine, args, options);
  if (result.code === 0) return result.stdout;
  throw refusal(engine, what, result);
}

export function refusal(engine: Engine, what: string, { stderr }: RunResult): BootkeelError {
  const details = { where: engine.label, evidence: lastLines(stderr) };
  if (!/no space left on device/i.test(stderr)) return new BootkeelError("docker.failed", `could not ${what}`, details);
  return new BootkeelError("docker.disk-full", `could not ${what}: the engine's disk is full`, {
    ...details,
    fix: "`docker system df` shows what fills it. Free some space, then run the command again.",
  });
}
