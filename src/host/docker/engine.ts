import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { BootkeelError, hasCode } from "../../base/errors.ts";
import { type LocalOptions, runLocal } from "../../base/process.ts";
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

export type DockerOptions = Pick<LocalOptions, "signal" | "stdin">;

/** A session of its own outlasts Ctrl-C, for the clean-up. On Windows it would open a console. */
const APART = { detached: process.platform !== "win32", windowsHide: true };

export function spawnDocker({ flags }: Engine, args: readonly string[]): ChildProcessWithoutNullStreams {
  return spawn("docker", [...flags, ...args], APART);
}

/** A command that the engine refuses gives a result. One that does not reach the engine throws. */
export async function tryDocker(
  engine: Engine,
  args: readonly string[],
  { signal, stdin }: DockerOptions = {},
): Promise<RunResult> {
  const result = await runLocal("docker", [...engine.flags, ...args], { ...APART, signal, stdin }).catch((error) => {
    throw hasCode(error, "ENOENT", "EACCES") && error.path === "docker" ? noClient() : error;
  });
  const problem = result.code !== 0 && connectionProblem(engine.label, result.stderr);
  if (problem) throw problem;
  return result;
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
