import { writeFileSync } from "node:fs";
import { type Contest, contest, contestLines } from "../cluster/contest.ts";
import { VERSION } from "../cluster/installer.ts";
import { HA, type Shape, SINGLE } from "../cluster/rig.ts";
import { trial } from "../cluster/trial.ts";
import type { Part } from "../part.ts";
import { timelineSvg } from "../timeline.ts";

function installs(shape: Shape, runs: number, hosts: "onPreparedHosts" | "onBlankHosts"): Promise<Contest> {
  return contest(shape, runs, async (installer, rig) => trial(rig, VERSION, await installer[hosts](VERSION)));
}

export const install: Part = {
  summary: "until the cluster works, against kubeadm, with programs and images in place",
  needsHosts: true,
  async run({ runs, timeline }) {
    const single = await installs(SINGLE, runs, "onPreparedHosts");
    const ha = await installs(HA, runs, "onPreparedHosts");
    const panels = [
      { shape: HA, contest: ha },
      { shape: SINGLE, contest: single },
    ];
    if (timeline) writeFileSync(timeline, timelineSvg(panels));
    return {
      json: { kubernetes: VERSION, single, ha },
      lines: [...contestLines(SINGLE, single, 0.5), ...contestLines(HA, ha, 0.65)],
    };
  },
};

export const blank: Part = {
  summary: "the install from hosts that hold only Debian",
  needsHosts: true,
  async run({ runs }) {
    const single = await installs(SINGLE, runs, "onBlankHosts");
    const ha = await installs(HA, runs, "onBlankHosts");
    return {
      json: { kubernetes: VERSION, single, ha },
      lines: [...contestLines(SINGLE, single), ...contestLines(HA, ha)],
    };
  },
};

export const parallel: Part = {
  summary: "the install on 5 machines, with kubeadm's controllers joined in parallel too",
  needsHosts: true,
  async run({ runs }) {
    const ha = await installs({ ...HA, controllersJoinTogether: true }, runs, "onPreparedHosts");
    return { json: { kubernetes: VERSION, ha }, lines: contestLines(HA, ha) };
  },
};
