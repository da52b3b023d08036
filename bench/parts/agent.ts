import { setTimeout as sleep } from "node:timers/promises";
import { UNITS } from "../../src/render/paths.ts";
import { Bootkeel } from "../cluster/bootkeel.ts";
import { VERSION } from "../cluster/installer.ts";
import { HA, type Rig, withRig } from "../cluster/rig.ts";
import { ratioOf, repeat, type Summary, shown, summarize } from "../measure.ts";
import { type Part, verdict } from "../part.ts";

const SETTLE_MS = 10_000;
const WINDOW_SECONDS = 6;
const BARE = 'require("node:tls"); setInterval(() => {}, 1e6)';

/** The four fields of `stat` count the agent's children too, such as `ip` and `nft`. */
const WINDOW = `unit=${UNITS.agent}
pid=$(systemctl show -P MainPID $unit)
/proc/$pid/exe -e '${BARE}' & bare=$!
ticks() { awk '{ print $14 + $15 + $16 + $17 }' /proc/$pid/stat; }
resident() { awk '/^VmRSS/ { print $2 }' /proc/$1/status; }
before=$(ticks); sleep ${WINDOW_SECONDS}
echo $(($(ticks) - before)) $(getconf CLK_TCK) $(resident $pid) $(resident $bare)
kill $bare`;

interface Idle {
  readonly ratio: number;
  readonly residentMB: Summary;
  readonly bareMB: Summary;
  readonly corePercent: Summary;
}

async function idleOn({ hosts }: Rig, name: string, runs: number): Promise<Idle> {
  const windows = await repeat(runs, async () => {
    const [ticks, perSecond, agentKiB, bareKiB] = (await hosts.sh(name, WINDOW)).split(" ");
    const megabytes = (kibibytes: string | undefined): number => (Number(kibibytes) * 1024) / 1e6;
    const percent = (100 * Number(ticks)) / Number(perSecond) / WINDOW_SECONDS;
    return { percent, agent: megabytes(agentKiB), bare: megabytes(bareKiB) };
  });
  const residentMB = summarize(windows.map((window) => window.agent));
  const bareMB = summarize(windows.map((window) => window.bare));
  const corePercent = summarize(windows.map((window) => window.percent));
  return { ratio: ratioOf(residentMB, bareMB), residentMB, bareMB, corePercent };
}

function linesOf(role: string, { ratio, residentMB, bareMB, corePercent }: Idle): string[] {
  return [
    `${role}: ${shown(residentMB, "MB")} against ${shown(bareMB, "MB")}: ratio ${verdict(ratio, 1.7)}`,
    `  percent of a core: ${verdict(corePercent.median, 1)}, at most ${corePercent.max}`,
  ];
}

export const agent: Part = {
  summary: "the idle agent's memory, against a bare Node.js with TLS loaded, and its share of a core",
  needsHosts: true,
  run: ({ runs }) =>
    withRig(HA, async (rig) => {
      const install = await new Bootkeel(rig).onPreparedHosts(VERSION);
      await install();
      await sleep(SETTLE_MS);
      const [controller, worker] = await Promise.all([idleOn(rig, "c1", runs), idleOn(rig, "w1", runs)]);
      return {
        json: { controller, worker },
        lines: [...linesOf("controller", controller), ...linesOf("worker", worker)],
      };
    }),
};
