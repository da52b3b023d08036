// Runs once a test process has ended, even by SIGKILL, with that process's XDG_DATA_HOME and scratch folder.
import { listSandboxes } from "../../src/platforms/sandbox/record.ts";
import { removeTree } from "../../src/platforms/sandbox/root.ts";
import { destroySandbox } from "../../src/platforms/sandbox/sandbox.ts";

const scratch = process.argv[2];
if (!scratch || process.env.XDG_DATA_HOME !== `${scratch}/data`) throw new Error("not a test's scratch folder");
for (const sandbox of listSandboxes()) await destroySandbox(sandbox);
await removeTree(scratch);
