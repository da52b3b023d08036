import { Command } from "../../test/harness/command.ts";
import { repositoryFile } from "../../test/harness/scratch.ts";
import { ratioOf, repeat, secondsOf, shown, summarize } from "../measure.ts";
import { type Part, verdict } from "../part.ts";

async function millisecondsOf(...args: readonly string[]): Promise<number> {
  return 1000 * (await secondsOf(() => new Command([process.execPath, ...args]).succeeds()));
}

export const help: Part = {
  summary: "bootkeel --help, against node -e 0",
  needsHosts: false,
  async run({ runs }) {
    const pairs = await repeat(runs, async () => ({
      node: await millisecondsOf("-e", "0"),
      bootkeel: await millisecondsOf(repositoryFile("dist/bootkeel.js"), "--help"),
    }));
    const nodeMs = summarize(pairs.map(({ node }) => node));
    const bootkeelMs = summarize(pairs.map(({ bootkeel }) => bootkeel));
    const ratio = ratioOf(bootkeelMs, nodeMs);
    return {
      json: { ratio, bootkeelMs, nodeMs },
      lines: [`${shown(bootkeelMs, "ms", 0)} against ${shown(nodeMs, "ms", 0)}: ratio ${verdict(ratio, 3)}`],
    };
  },
};
