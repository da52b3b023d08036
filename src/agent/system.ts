import { execFile } from "node:child_process";
import { mkdir, open, rename } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { BootkeelError, hasCode } from "../base/errors.ts";

/** Runs a program and gives its output. */
export type Exec = (command: readonly [string, ...string[]], input?: string, timeoutMs?: number) => Promise<string>;

export const exec: Exec = ([program, ...args], input, timeout = 60_000) =>
  new Promise((resolve, reject) => {
    const child = execFile(program, args, { timeout, maxBuffer: 64 << 20 }, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      const evidence = (stderr.trim() || error.message).split("\n").slice(0, 6);
      const fix = hasCode(error, "ENOENT") ? `Install ${program} on this machine.` : undefined;
      reject(new BootkeelError("agent.command-failed", `${[program, ...args].join(" ")} failed`, { evidence, fix }));
    });
    // A program that exits without reading its input reports the reason itself.
    child.stdin?.on("error", () => {}).end(input);
  });

/**
 * After a power cut the file holds the old text or the new, never a part. Unlike the one in base/files.ts, it serves a
 * single writer that may be killed at any moment: its one draft is reused, and the mode holds whatever the umask.
 */
export async function replaceFile(path: string, text: string | Buffer, mode = 0o644): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  // The kubelet ignores names that start with a dot, so it never reads a manifest half written.
  const draft = `${dirname(path)}/.${basename(path)}.draft`;
  const file = await open(draft, "w", 0o600);
  try {
    await file.chmod(mode);
    await file.writeFile(text);
    await file.sync();
  } finally {
    await file.close();
  }
  await rename(draft, path);
  const folder = await open(dirname(path));
  await folder.sync().finally(() => folder.close());
}
