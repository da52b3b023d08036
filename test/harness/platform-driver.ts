// Drives a platform with no Kubernetes, in a process of its own: one that a test can kill, or run as another user.
// Usage: FILE CLUSTER_ID ACTION... Each action prints a line of JSON.
import { join } from "node:path";
import { BootkeelError } from "../../src/base/errors.ts";
import type { Task } from "../../src/base/events.ts";
import { declaredMachines } from "../../src/config/expand.ts";
import { loadCluster } from "../../src/config/load.ts";
import { readUserValues } from "../../src/config/values.ts";
import { platformFor } from "../../src/platforms/registry.ts";

const [file = "", clusterId = "", ...actions] = process.argv.slice(2);
const loaded = await loadCluster([file]);
const stateDirectory = join(loaded.directory, ".bootkeel", loaded.cluster.name);
const origin = loaded.cluster.kubernetes.source === "upstream" ? "upstream" : "packages";
const platform = platformFor({ loaded, values: readUserValues(loaded), clusterId, stateDirectory, origin });
const machines = platform.place(declaredMachines(loaded.cluster), []);
const task: Task = { signal: new AbortController().signal, emit: (event) => console.error(JSON.stringify(event)) };

async function perform(action: string): Promise<unknown> {
  if (action === "start") return platform.start(machines, task);
  if (action === "survey") return platform.survey(machines, task);
  if (action === "destroy") return platform.destroy(task);
  if (action === "api") return Promise.all(machines.map((machine) => platform.apiAddress(machine)));
  const results = await Promise.all(machines.map((machine) => platform.connect(machine).run(action)));
  return results.map(({ stdout, stderr }) => (stdout + stderr).trim());
}

try {
  for (const action of actions) console.log(JSON.stringify((await perform(action)) ?? "done"));
} catch (error) {
  if (!(error instanceof BootkeelError)) throw error;
  console.log(JSON.stringify({ code: error.code, message: error.message, evidence: error.evidence }));
  process.exitCode = 1;
}
