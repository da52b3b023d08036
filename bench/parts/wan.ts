import { PlainHosts } from "../../test/harness/plain-hosts.ts";
import { Project } from "../../test/harness/project.ts";
import { releasedCommand } from "../../test/harness/released.ts";
import { VERSION } from "../cluster/installer.ts";
import { farMachines, overLine } from "../far.ts";
import { ratioOf, repeat, type Summary, shown, summarizeEach } from "../measure.ts";
import { type Part, say, verdict } from "../part.ts";

const LINE = { roundTripMs: 50, bitsPerSecond: 50e6 };

interface Prepared {
  readonly seconds: number;
  readonly sentMB: number;
}

/** Prepares new hosts: one controller, and the rest workers. */
async function prepare(count: number, program?: string): Promise<Prepared> {
  const names = Array.from({ length: count }, (_, index) => `m${index}`);
  const hosts = await PlainHosts.create(names);
  try {
    const project = new Project({ kubernetes: { version: VERSION }, machines: farMachines(hosts, names, 1) }, hosts);
    project.program = program ?? project.program;
    await project.fetchRelease();
    const { seconds, bytes } = await overLine(project, hosts, names, LINE, "apply", "--yes", "--prepare-only");
    say(`${count} machines${program ? ", 0.1.0" : ""}: ${Math.round(bytes / 1e6)} MB in ${seconds.toFixed(1)} s`);
    return { seconds, sentMB: bytes / 1e6 };
  } finally {
    await hosts.destroy();
  }
}

async function figures(runs: number, count: number, program?: string): Promise<Record<keyof Prepared, Summary>> {
  return summarizeEach(await repeat(runs, () => prepare(count, program)));
}

export const wan: Part = {
  summary: "preparing 10 blank machines from behind 50 Mbit/s and 50 ms, against 2 machines and against 0.1.0",
  needsHosts: true,
  async run({ runs }) {
    // Bytes do not vary, and 0.1.0 takes a quarter of an hour, nearly all of it set by the line.
    const two = await figures(1, 2);
    const ten = await figures(runs, 10);
    const released = await figures(1, 10, await releasedCommand());
    const [bytesRatio, timeRatio] = [ratioOf(ten.sentMB, two.sentMB), ratioOf(ten.seconds, released.seconds)];
    return {
      json: { bytesRatio, timeRatio, two, ten, released },
      lines: [
        `${shown(ten.sentMB, "MB", 0)} against ${shown(two.sentMB, "MB", 0)} for 2: ratio ${verdict(bytesRatio, 1.1)}`,
        `${shown(ten.seconds, "s")} against ${shown(released.seconds, "s")} for 0.1.0: ratio ${verdict(timeRatio, 0.2)}`,
      ],
    };
  },
};
