import { BootkeelError } from "../base/errors.ts";
import type { Host, RunOptions } from "./host.ts";

export function lastLines(text: string, count = 8): string[] {
  return text
    .split(/\r?\n/)
    .filter((line) => line.trim() !== "")
    .slice(-count);
}

/**
 * Runs a script that must succeed, and gives its standard output.
 * `what` completes "could not ...", as in `write the kubelet's files`.
 */
export async function runChecked(
  host: Pick<Host, "label" | "run">,
  script: string,
  what: string,
  options?: RunOptions,
): Promise<string> {
  const { code, stdout, stderr } = await host.run(script, options);
  if (code === 0) return stdout;
  const details = { where: host.label, evidence: lastLines(stderr) };
  if (/No space left on device|Disk quota exceeded/i.test(stderr)) {
    throw new BootkeelError("host.disk-full", `could not ${what}: the disk is full`, {
      ...details,
      fix: "Free some space there (`df -h` and `df -i` show which file system is full), then run the command again.",
    });
  }
  if (/Read-only file system/i.test(stderr)) {
    throw new BootkeelError("host.read-only", `could not ${what}: the file system is read-only`, {
      ...details,
      fix: "Mount it read-write. If it turned read-only by itself, look for disk errors in `journalctl -k`.",
    });
  }
  throw new BootkeelError("host.command-failed", `could not ${what} (exit status ${code})`, details);
}
