import { setTimeout as sleep } from "node:timers/promises";
import { Bootkeel } from "../cluster/bootkeel.ts";
import { VERSION } from "../cluster/installer.ts";
import { HA, withRig } from "../cluster/rig.ts";
import { trial } from "../cluster/trial.ts";
import { repeat, rounded, secondsOf, shown, summarize } from "../measure.ts";
import { type Part, verdict } from "../part.ts";

/** For the processors to be free of the install's last work. */
const SETTLE_MS = 5000;

export const noop: Part = {
  summary: "apply with nothing to change, on 5 machines, against that cluster's install",
  needsHosts: true,
  run: ({ runs }) =>
    withRig(HA, async (rig) => {
      const bootkeel = new Bootkeel(rig);
      const { seconds: installSeconds } = await trial(rig, VERSION, await bootkeel.onPreparedHosts(VERSION));
      await sleep(SETTLE_MS);
      const seconds = summarize(await repeat(runs, () => secondsOf(() => bootkeel.applyUnchanged())));
      const ratio = rounded(seconds.median / installSeconds);
      return {
        json: { ratio, seconds, installSeconds },
        lines: [`${shown(seconds, "s", 2)} against ${installSeconds.toFixed(1)} s: ratio ${verdict(ratio, 0.1)}`],
      };
    }),
};
