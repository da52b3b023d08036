import { releasedCommand } from "../../test/harness/released.ts";
import { Bootkeel } from "../cluster/bootkeel.ts";
import { sideOf } from "../cluster/contest.ts";
import { VERSION } from "../cluster/installer.ts";
import { HA, withRig } from "../cluster/rig.ts";
import { type Trial, trial } from "../cluster/trial.ts";
import { ratioOf, repeat, shown } from "../measure.ts";
import type { Part } from "../part.ts";

/** The ratio to kubeadm moves with the computer's speed, so it alone cannot show whether the install has slowed. */
export const released: Part = {
  summary: "the install on 5 machines, against 0.1.0",
  needsHosts: true,
  async run({ runs }) {
    const command = await releasedCommand();
    const pairs = await withRig(HA, (rig) => {
      const install = async (by: Bootkeel): Promise<Trial> => trial(rig, VERSION, await by.onPreparedHosts(VERSION));
      const [present, former] = [new Bootkeel(rig), new Bootkeel(rig, command)];
      return repeat(runs, async () => ({ present: await install(present), former: await install(former) }));
    });
    const [now, before] = [sideOf(pairs.map(({ present }) => present)), sideOf(pairs.map(({ former }) => former))];
    const ratio = ratioOf(now.seconds, before.seconds);
    return {
      json: { ratio, now, before },
      lines: [
        `${shown(now.seconds, "s")} against ${shown(before.seconds, "s")}: ratio ${ratio}`,
        `CPU ${shown(now.cpuSeconds, "s")} against ${shown(before.cpuSeconds, "s")}`,
      ],
    };
  },
};
