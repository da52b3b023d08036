// Runs once a test process has ended, even by SIGKILL, with that process's XDG_DATA_HOME and scratch folder.
import { readdirSync, readFileSync } from "node:fs";
import { tried } from "../../src/base/errors.ts";
import { listSandboxes } from "../../src/platforms/sandbox/record.ts";
import { removeTree } from "../../src/platforms/sandbox/root.ts";
import { destroySandbox } from "../../src/platforms/sandbox/sandbox.ts";

const scratch = process.argv[2];
if (!scratch || process.env.XDG_DATA_HOME !== `${scratch}/data`) throw new Error("not a test's scratch folder");
// The VMs of platform qemu outlive the command that starts them.
for (const pid of readdirSync("/proc").filter((name) => /^\d+$/.test(name))) {
  const commandLine = tried(() => readFileSync(`/proc/${pid}/cmdline`, "utf8"));
  if (commandLine?.includes(`\0-pidfile\0${scratch}/`)) tried(() => process.kill(Number(pid), "SIGKILL"));
}
for (const sandbox of listSandboxes()) await destroySandbox(sandbox);
await removeTree(scratch);
