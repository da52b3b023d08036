import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { BootkeelError } from "../../base/errors.ts";
import { findProgram } from "../../base/find-program.ts";
import { hasTerminal, runLocal } from "../../base/process.ts";
import { quote } from "../../base/shell.ts";
import { lastLines, runChecked } from "../../host/checked.ts";
import type { Host } from "../../host/host.ts";

const THIS_COMPUTER = "this computer";

function isRoot(): boolean {
  return process.getuid?.() === 0;
}

const rootShell: Pick<Host, "label" | "run"> = {
  label: THIS_COMPUTER,
  run: (script, options) => {
    const path = quote(`/usr/sbin:/usr/bin:/sbin:/bin:${process.env.PATH ?? ""}`);
    // The braces make sh read all of the script before it runs any. NOTIFY_SOCKET would make runc wait for the host.
    const stdin = `{\nset -eu; umask 022; cd /; export LC_ALL=C PATH=${path}; unset NOTIFY_SOCKET LISTEN_FDS\n${script}\n} </dev/null\n`;
    const input = { stdin, signal: options?.signal };
    return isRoot() ? runLocal("/bin/sh", ["-s"], input) : runLocal("sudo", ["-n", "/bin/sh", "-s"], input);
  },
};

/** Runs a script as root on this computer, through sudo if need be. It stops at its first failing command. */
export function asRoot(script: string, what: string, signal?: AbortSignal): Promise<string> {
  return runChecked(rootShell, script, what, { signal });
}

/** Lets sudo ask for its password now, once, rather than in the middle of several scripts. */
export async function requireRoot(): Promise<void> {
  if (isRoot()) return;
  const need = "the sandbox needs root to make and remove its hosts";
  if (!findProgram("sudo")) {
    throw new BootkeelError("sandbox.needs-root", `${need}, and sudo is not installed`, {
      fix: "Install sudo, or run Bootkeel as root.",
    });
  }
  const { code, stderr } = await runLocal("sudo", ["-n", "/bin/sh", "-c", ":"]);
  if (code === 0) return;
  const prompt = "The sandbox needs root. Password for %p: ";
  if (hasTerminal() && spawnSync("sudo", ["-v", "-p", prompt], { stdio: ["inherit", 2, 2] }).status === 0) return;
  throw new BootkeelError("sandbox.needs-root", `${need}, and sudo does not give it`, {
    evidence: lastLines(stderr, 2),
    fix: "Run the command on a terminal, where sudo can ask for your password, or as a user whom sudo allows.",
  });
}

/** The mount points at or under a folder, from the text of /proc/self/mountinfo. */
export function mountsUnder(directory: string, mountInfo: string): string[] {
  return mountInfo
    .split("\n")
    .map((line) => line.split(" ")[4] ?? "")
    .map((path) => path.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8))))
    .filter((path) => path === directory || path.startsWith(`${directory}/`));
}

/** Deletes a folder as root, unless something is mounted in it. A bind mount from the same disk counts too. */
export async function removeTree(directory: string): Promise<void> {
  if (!existsSync(directory)) return;
  const mounts = mountsUnder(realpathSync(directory), readFileSync("/proc/self/mountinfo", "utf8"));
  if (mounts.length > 0) {
    throw new BootkeelError(
      "sandbox.still-mounted",
      `${directory} was not deleted, because something is mounted in it`,
      {
        where: THIS_COMPUTER,
        evidence: mounts,
        fix: "Unmount it, then run the command again.",
      },
    );
  }
  await asRoot(`rm -rf --one-file-system ${quote(directory)}`, `delete ${directory}`);
}
