import { BootkeelError } from "../../base/errors.ts";
import { findProgram } from "../../base/find-program.ts";

const PACKAGES: Readonly<Record<string, string>> = {
  ssh: "openssh-client",
  "ssh-keygen": "openssh-client",
  unshare: "util-linux",
  nsenter: "util-linux",
  flock: "util-linux",
};

export function requirePrograms(programs: readonly string[]): void {
  if (process.platform !== "linux") {
    throw new BootkeelError("sandbox.needs-linux", "the sandbox platform runs on Linux only", {
      fix: "Run Bootkeel in a Linux virtual machine, or use the ssh platform.",
    });
  }
  const missing = programs.filter((program) => !findProgram(program));
  if (missing.length === 0) return;
  const packages = new Set(missing.map((program) => PACKAGES[program] ?? program));
  throw new BootkeelError("sandbox.program-missing", `the sandbox needs ${missing.join(", ")} on this computer`, {
    fix: `Install with your package manager, such as: sudo apt-get install ${[...packages].join(" ")}`,
  });
}
