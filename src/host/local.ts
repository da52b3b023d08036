import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { accessSync, constants, mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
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

/** Looks in the sbin folders too, which sudo adds to an ordinary user's PATH. */
export function findProgram(name: string): string | undefined {
  const folders = [...(process.env.PATH ?? "").split(delimiter), "/usr/local/sbin", "/usr/sbin", "/sbin"];
  return folders.map((folder) => join(folder, name)).find(isExecutable);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

export function hasTerminal(): boolean {
  return process.stdin.isTTY === true && process.stderr.isTTY === true;
}

/** A private folder whose path is short enough for a Unix socket and needs no quoting in ssh's options. */
export function socketDirectory(): string {
  return mkdtempSync(join(/^[\w/.-]{1,55}$/.test(tmpdir()) ? tmpdir() : "/tmp", "bootkeel-"));
}

const TETHER = `exec 3<&0
(trap '' INT HUP; read -r _ <&3; kill $$; rm -rf "$0") >/dev/null 2>&1 &
exec "$@" </dev/null 3<&-`;

/**
 * Starts a helper that ends, and whose `directory` goes, when its standard input closes. The kernel closes it even
 * if Bootkeel is killed. Unless it needs the terminal it gets its own session, so that it outlasts Ctrl-C for
 * the clean-up.
 */
export function spawnTethered(
  directory: string,
  command: readonly string[],
  options: { readonly env?: NodeJS.ProcessEnv; readonly onTerminal?: boolean } = {},
): ChildProcessWithoutNullStreams {
  const child = spawn("/bin/sh", ["-c", TETHER, directory, ...command], {
    env: { ...process.env, ...options.env },
    detached: !options.onTerminal,
  });
  child.stdin.on("error", () => {});
  return child;
}

/** Sets whether a helper keeps Node.js running. */
export function holdEventLoop(child: ChildProcessWithoutNullStreams, hold: boolean): void {
  for (const handle of [child, child.stdin, child.stdout, child.stderr]) {
    const counted = handle as Partial<NodeJS.RefCounted>;
    if (hold) counted.ref?.();
    else counted.unref?.();
  }
}
