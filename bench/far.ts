import { join } from "node:path";
import type { JsonObject } from "../src/base/json.ts";
import type { PlainHosts } from "../test/harness/plain-hosts.ts";
import type { Project } from "../test/harness/project.ts";
import { bundle, scratchDirectory } from "../test/harness/scratch.ts";
import type { Crossed, DelayLine } from "./delay-line.ts";
import { secondsOf } from "./measure.ts";

const FIRST_PORT = 2200;

/** The cluster file's `machines`, for hosts whose SSH goes over the delay line. */
export function farMachines(hosts: PlainHosts, names: readonly string[], controllers: number): JsonObject[] {
  return names.map((name, index) => ({
    ...hosts.machine(name, index < controllers ? "control-plane" : "worker"),
    ssh: { host: "127.0.0.1", port: FIRST_PORT + index },
  }));
}

/** Runs one of Bootkeel's commands over a delay line of its own. */
export async function overLine(
  project: Project,
  hosts: PlainHosts,
  names: readonly string[],
  settings: Omit<DelayLine, "links">,
  ...command: readonly string[]
): Promise<Crossed & { readonly seconds: number }> {
  const program = bundle("bench/delay-line.ts", join(scratchDirectory("delay"), "delay-line.mjs"));
  const links = names.map((name, index) => ({ port: FIRST_PORT + index, address: hosts.address(name) }));
  const line = project.spawn([process.execPath, program, JSON.stringify({ ...settings, links })], null);
  await line.prints(/^listening$/m);
  const seconds = await secondsOf(() => project.must(...command)).finally(() => line.child.stdin.end());
  const output = await line.succeeds();
  return { ...JSON.parse(output.slice(output.indexOf("{"))), seconds };
}
