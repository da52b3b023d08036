import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { bundle, repositoryFile } from "../../test/harness/scratch.ts";
import { largeProject, usageOf } from "../large.ts";
import { repeat, rounded, shown, summarizeEach } from "../measure.ts";
import { type Part, verdict } from "../part.ts";

const MACHINES = 1000;

export const scale: Part = {
  summary: "plan and status for 1,000 simulated machines, with nothing to change",
  needsHosts: false,
  async run({ runs }) {
    const project = largeProject(MACHINES);
    const program = bundle("bench/simulated-command.ts", join(project.directory, "simulated.mjs"));
    copyFileSync(repositoryFile("dist/agent.js"), join(project.directory, "agent.js"));
    await usageOf(project, program, "apply");
    const json = {
      plan: summarizeEach(await repeat(runs, () => usageOf(project, program, "plan"))),
      status: summarizeEach(await repeat(runs, () => usageOf(project, program, "status"))),
    };
    const lines = Object.entries(json).flatMap(([name, { cpuSeconds, peakMB }]) => [
      `${name}: ${shown(cpuSeconds, "s of CPU", 2)}, in ms a machine ${verdict(rounded((1000 * cpuSeconds.median) / MACHINES), 10)}`,
      `${name}: peak memory in MB, of any run: ${verdict(Math.ceil(peakMB.max), 500)}`,
    ]);
    return { json, lines };
  },
};
