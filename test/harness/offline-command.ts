import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { quoteAll } from "../../src/base/shell.ts";

export const BUILT_COMMAND = fileURLToPath(new URL("../../dist/bootkeel.js", import.meta.url));

export interface Outcome {
  readonly status: number | null;
  readonly stdout: string;
  readonly stderr: string;
}

/** Keeps the user's own identity, cache and kubeconfig out of it. */
function environmentIn(folder: string): NodeJS.ProcessEnv {
  return { PATH: process.env.PATH, HOME: join(folder, "home"), TERM: "xterm", SHELL: "/bin/sh" };
}

/** Runs the built command in `folder`, with no terminal and no cluster. */
export async function runOffline(folder: string, ...args: string[]): Promise<Outcome> {
  const child = spawn(process.execPath, [BUILT_COMMAND, ...args], {
    cwd: folder,
    env: environmentIn(folder),
    stdio: ["ignore", "pipe", "pipe"],
  });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name].setEncoding("utf8").on("data", (chunk: string) => {
      output[name] += chunk;
    });
  }
  const [status] = await once(child, "close");
  return { status, ...output };
}

/** The same on a terminal, through util-linux's `script`. Each answer is typed once its question has appeared. */
export async function runOnTerminal(
  folder: string,
  args: readonly string[],
  dialogue: readonly (readonly [question: string, keys: string])[] = [],
  env: NodeJS.ProcessEnv = {},
): Promise<{ status: number | null; screen: string }> {
  const line = `exec ${quoteAll([process.execPath, BUILT_COMMAND, ...args])}`;
  const child = spawn("script", ["-qec", line, "/dev/null"], {
    cwd: folder,
    env: { ...environmentIn(folder), ...env },
  });
  const pending = [...dialogue];
  let screen = "";
  let answeredAt = 0;
  child.stdout.setEncoding("utf8").on("data", (chunk: string) => {
    screen += chunk;
    const [question, keys] = pending[0] ?? [];
    if (question === undefined || !screen.includes(question, answeredAt)) return;
    pending.shift();
    answeredAt = screen.length;
    child.stdin.write(keys);
  });
  const [status] = await once(child, "close");
  return { status, screen };
}
