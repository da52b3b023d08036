import pLimit from "p-limit";
import { PlainHosts } from "../../test/harness/plain-hosts.ts";
import { Project } from "../../test/harness/project.ts";
import { farMachines, overLine } from "../far.ts";
import { repeat, type Summary, shown, summarize } from "../measure.ts";
import { type Part, say } from "../part.ts";

const SIZES = [10, 100];
const ROUND_TRIP_MS = 50;

interface Figures {
  readonly machines: number;
  readonly seconds: Summary;
  /** For each machine, over all runs: the scripts that it ran. Each is one exchange in Bootkeel's terms. */
  readonly scripts: Omit<Summary, "samples">;
  /** The same for round trips on the wire, which include SSH's login and the opening of each session. */
  readonly wireRoundTrips: Omit<Summary, "samples">;
}

function spread(values: readonly number[]): Omit<Summary, "samples"> {
  const { median, min, max } = summarize(values);
  return { median, min, max };
}

/** sudo logs one line for each script. */
function scriptsRun(hosts: PlainHosts, names: readonly string[]): Promise<number[]> {
  const count = "journalctl --sync; journalctl -q -t sudo -o cat | grep -c 'COMMAND=/' || true";
  return pLimit(4).map(names, async (name) => Number(await hosts.sh(name, count)));
}

async function measure(hosts: PlainHosts, names: readonly string[], runs: number): Promise<Figures> {
  const machines = farMachines(hosts, names, 3);
  const project = new Project({ machines }, hosts);
  await project.fetchRelease();

  const results = await repeat(runs, async (run) => {
    const before = await scriptsRun(hosts, names);
    const { seconds, roundTrips: wire } = await overLine(project, hosts, names, { roundTripMs: ROUND_TRIP_MS }, "plan");
    const scripts = (await scriptsRun(hosts, names)).map((count, index) => count - Number(before[index]));
    say(`${names.length} machines, run ${run} of ${runs}: ${seconds.toFixed(1)} s`);
    return { seconds, wire, scripts };
  });
  return {
    machines: names.length,
    seconds: summarize(results.map(({ seconds }) => seconds)),
    scripts: spread(results.flatMap(({ scripts }) => scripts)),
    wireRoundTrips: spread(results.flatMap(({ wire }) => wire)),
  };
}

function lineOf({ machines, seconds, scripts, wireRoundTrips }: Figures): string {
  const count = ({ median, min, max }: Figures["scripts"]): string => `${median} (${min} to ${max})`;
  return `${machines} machines: ${shown(seconds, "s")}; for each, ${count(scripts)} scripts in ${count(wireRoundTrips)} round trips`;
}

export const plan: Part = {
  summary: `plan over SSH for hosts that run only sshd, ${ROUND_TRIP_MS} ms away`,
  needsHosts: true,
  async run({ runs }) {
    const names = Array.from({ length: Math.max(...SIZES) }, (_, index) => `m${index}`);
    const hosts = await PlainHosts.create(names);
    try {
      const sizes: Figures[] = [];
      for (const size of SIZES) sizes.push(await measure(hosts, names.slice(0, size), runs));
      return { json: { roundTripMs: ROUND_TRIP_MS, sizes }, lines: sizes.map(lineOf) };
    } finally {
      await hosts.destroy();
    }
  },
};
