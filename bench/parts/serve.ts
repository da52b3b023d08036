import { Project } from "../../test/harness/project.ts";
import { askAllAtOnce, pointersOf, servedCluster, serveOnLoopback } from "../../test/harness/serving.ts";
import { repeat, secondsOf, shown, summarize } from "../measure.ts";
import type { Part } from "../part.ts";

const MACHINES = 500;

export const serve: Part = {
  summary: "500 machines fetch their Ignition config and their setup from `serve` at once, on loopback",
  // The release is assembled from packages with the sandbox's programs.
  needsHosts: true,
  async run({ runs }) {
    const project = new Project(servedCluster(MACHINES));
    try {
      const pointers = [...(await pointersOf(project, (await serveOnLoopback(project)).server))];
      await askAllAtOnce(pointers.slice(0, 1));
      const samples = await repeat(runs, () => secondsOf(() => askAllAtOnce(pointers.slice(-MACHINES))));
      const [seconds, rate] = [summarize(samples), summarize(samples.map((each) => MACHINES / each))];
      return {
        json: { machines: MACHINES, seconds, machinesPerSecond: rate },
        lines: [`all ${MACHINES} served in ${shown(seconds, "s")}: ${shown(rate, "machines a second", 0)}`],
      };
    } finally {
      await project.destroy();
    }
  },
};
