import { spawn } from "node:child_process";
import type { RunResult } from "./host.ts";

/** Runs a program on the operator's computer. One that fails gives a result; one that cannot start throws. */
export function runLocal(
  command: string,
  args: readonly string[],
  options: { readonly stdin?: string; readonly signal?: AbortSignal } = {},
): Promise<RunResult> {
  return new Promise((resolve, reject) => {
    const child = spawn(command, args, { signal: options.signal });
    const output = { stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"] as const) {
      child[name].setEncoding("utf8").on("data", (text: string) => {
        output[name] += text;
      });
    }
    child.on("error", reject).on("close", (code) => resolve({ code: code ?? 1, ...output }));
    child.stdin.on("error", () => {}).end(options.stdin);
  });
}

export function hasTerminal(): boolean {
  return process.stdin.isTTY === true && process.stderr.isTTY === true;
}
