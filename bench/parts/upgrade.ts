import { contest, contestLines } from "../cluster/contest.ts";
import { PREVIOUS_VERSION, VERSION } from "../cluster/installer.ts";
import { HA } from "../cluster/rig.ts";
import { trial } from "../cluster/trial.ts";
import type { Part } from "../part.ts";

/** An upgrade takes minutes, so the observer need not look as often. */
const INTERVAL_MS = 500;

export const upgrade: Part = {
  summary: `from ${PREVIOUS_VERSION} to ${VERSION}, against kubeadm upgrade with the same drains`,
  needsHosts: true,
  async run({ runs }) {
    const result = await contest(HA, runs, async (installer, rig) => {
      await trial(rig, PREVIOUS_VERSION, await installer.onPreparedHosts(PREVIOUS_VERSION));
      return trial(rig, VERSION, await installer.stageUpgrade(VERSION), INTERVAL_MS);
    });
    return { json: { from: PREVIOUS_VERSION, to: VERSION, ...result }, lines: contestLines(HA, result, 0.25) };
  },
};
