import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { nthAddress } from "../../src/net/cidr.ts";
import { Project } from "../../test/harness/project.ts";
import { now, ratioOf, repeat, type Summary, shown, summarize } from "../measure.ts";
import { type Part, verdict } from "../part.ts";

const REPORT_PEAK = 'process.on("exit", () => console.error("peak", process.resourceUsage().maxRSS))';

interface Rendered {
  readonly seconds: number;
  readonly peakMB: number;
}

/** With no state folder, so every key and certificate is made too. */
async function renderOnce(count: number): Promise<Rendered> {
  const machines = Array.from({ length: count }, (_, index) => ({
    name: `m${index}`,
    role: index < 3 ? "control-plane" : "worker",
    address: nthAddress("172.31.0.0/16", index + 11),
  }));
  const project = new Project({ platform: { type: "ssh" }, network: { podCIDR: "10.128.0.0/13" }, machines });
  project.env.NODE_OPTIONS = `--import=data:text/javascript,${encodeURIComponent(REPORT_PEAK)}`;
  const start = now();
  const command = await project.start("render", "--out", "out", "--include-secrets");
  await command.succeeds();
  const seconds = now() - start;
  const [, kibibytes] = await command.prints(/^peak (\d+)$/m);
  const written = readdirSync(join(project.directory, "out/machines")).length;
  if (written !== count) throw new Error(`render wrote ${written} machines of ${count}`);
  rmSync(project.directory, { recursive: true });
  return { seconds, peakMB: (Number(kibibytes) * 1024) / 1e6 };
}

function figuresOf(runs: readonly Rendered[]): Record<keyof Rendered, Summary> {
  return { seconds: summarize(runs.map((run) => run.seconds)), peakMB: summarize(runs.map((run) => run.peakMB)) };
}

export const render: Part = {
  summary: "render of 1,000 machines, against 100",
  needsHosts: false,
  async run({ runs }) {
    const pairs = await repeat(runs, async () => ({ small: await renderOnce(100), large: await renderOnce(1000) }));
    const hundred = figuresOf(pairs.map(({ small }) => small));
    const thousand = figuresOf(pairs.map(({ large }) => large));
    const ratio = ratioOf(thousand.seconds, hundred.seconds);
    return {
      json: { ratio, hundred, thousand },
      lines: [
        `${shown(thousand.seconds, "s", 2)} against ${shown(hundred.seconds, "s", 2)}: ratio ${verdict(ratio, 11)}`,
        `peak memory in MB, of any run: ${verdict(Math.ceil(thousand.peakMB.max), 400)}`,
      ],
    };
  },
};
