import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import type { RunResult } from "../../src/host/host.ts";

export interface CommandOptions {
  readonly cwd?: string;
  readonly env?: NodeJS.ProcessEnv;
  /** `null` leaves standard input open. */
  readonly stdin?: string | null;
}

/** A program that a test started. */
export class Command {
  readonly child: ChildProcessWithoutNullStreams;
  /** A signal gives the code -1. */
  readonly result: Promise<RunResult>;
  readonly #line: string;
  readonly #output = { stdout: "", stderr: "" };
  #ended = false;

  constructor([program = "", ...args]: readonly string[], { cwd, env, stdin }: CommandOptions = {}) {
    this.#line = [program, ...args].join(" ");
    this.child = spawn(program, args, { cwd, env });
    this.child.stdin.on("error", () => {});
    if (stdin !== null) this.child.stdin.end(stdin);
    for (const name of ["stdout", "stderr"] as const) {
      this.child[name].setEncoding("utf8").on("data", (text: string) => {
        this.#output[name] += text;
      });
    }
    this.result = new Promise((resolve, reject) => {
      this.child.on("error", reject).on("close", (code) => {
        this.#ended = true;
        resolve({ code: code ?? -1, ...this.#output });
      });
    });
  }

  /** Waits until either output matches, and throws if the program ends first. */
  async prints(pattern: RegExp): Promise<RegExpExecArray> {
    for (;;) {
      const { stdout, stderr } = this.#output;
      const match = pattern.exec(stdout) ?? pattern.exec(stderr);
      if (match) return match;
      if (this.#ended) throw new Error(`${this.#line} ended without printing ${pattern}:\n${stdout}${stderr}`);
      await sleep(10);
    }
  }

  kill(signal: NodeJS.Signals = "SIGKILL"): Promise<RunResult> {
    this.child.kill(signal);
    return this.result;
  }

  /** Its standard output, or an error with all that it printed. */
  async succeeds(): Promise<string> {
    const { code, stdout, stderr } = await this.result;
    if (code !== 0) throw new Error(`${this.#line} exited with ${code}:\n${stdout}${stderr}`);
    return stdout;
  }
}

/** Tries until `attempt` stops throwing, and then gives its value. Past the time, throws its last error. */
export async function eventually<T>(attempt: () => T | Promise<T>, seconds = 90): Promise<T> {
  const deadline = performance.now() + seconds * 1000;
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      if (performance.now() > deadline) throw error;
      await sleep(300);
    }
  }
}
