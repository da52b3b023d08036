import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { releasedCommand } from "../../test/harness/released.ts";
import { largeProject, type Usage, usageOf } from "../large.ts";
import { ratioOf, repeat, shown, summarizeEach } from "../measure.ts";
import { type Part, verdict } from "../part.ts";

const MACHINES = 1000;

/** With no state folder, so every key and certificate is made too. */
async function renderOnce(program?: string): Promise<Usage & { readonly diskMB: number }> {
  const project = largeProject(MACHINES);
  const usage = await usageOf(project, program ?? project.program, "render", "--out", "out", "--include-secrets");
  const written = readdirSync(join(project.directory, "out/machines")).length;
  if (written !== MACHINES) throw new Error(`render wrote ${written} machines of ${MACHINES}`);
  const kibibytes = Number.parseInt(await project.spawn(["du", "-sk", "out"]).succeeds(), 10);
  rmSync(project.directory, { recursive: true });
  return { ...usage, diskMB: (kibibytes * 1024) / 1e6 };
}

export const render: Part = {
  summary: "render of 1,000 machines, against 0.1.0",
  needsHosts: false,
  async run({ runs }) {
    const program = await releasedCommand();
    const pairs = await repeat(runs, async () => ({ old: await renderOnce(program), own: await renderOnce() }));
    const [released, current] = [
      summarizeEach(pairs.map(({ old }) => old)),
      summarizeEach(pairs.map(({ own }) => own)),
    ];
    const line = (figure: keyof typeof current, unit: string, target: number): string =>
      `${shown(current[figure], unit)} against ${shown(released[figure], unit)}: ratio ${verdict(ratioOf(current[figure], released[figure]), target)}`;
    return {
      json: { current, released },
      lines: [
        line("seconds", "s", 0.25),
        line("cpuSeconds", "s of CPU", 0.25),
        line("diskMB", "MB of disk", 0.1),
        `peak memory in MB, of any run: ${verdict(Math.ceil(current.peakMB.max), 400)}`,
      ],
    };
  },
};
