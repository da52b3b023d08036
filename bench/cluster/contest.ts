import { Kubeadm } from "../kubeadm/kubeadm.ts";
import { medianRun, ratioOf, repeat, type Summary, shown, summarize } from "../measure.ts";
import { say, verdict } from "../part.ts";
import { Bootkeel } from "./bootkeel.ts";
import type { Installer } from "./installer.ts";
import { type Rig, type Shape, withRig } from "./rig.ts";
import type { Trial } from "./trial.ts";

export interface Side {
  readonly seconds: Summary;
  readonly returned: Summary;
  readonly cpuSeconds: Summary;
  readonly medianRun: Trial;
}

export interface Contest {
  /** Bootkeel's median over kubeadm's. */
  readonly ratio: number;
  readonly bootkeel: Side;
  readonly kubeadm: Side;
}

/** Runs the two installers in alternation, on the same hosts. */
export function contest(
  shape: Shape,
  runs: number,
  play: (installer: Installer, rig: Rig) => Promise<Trial>,
): Promise<Contest> {
  return withRig(shape, async (rig) => {
    const turn = async (installer: Installer, run: number): Promise<Trial> => {
      const result = await play(installer, rig);
      say(`${shape.title}, run ${run} of ${runs}: ${installer.name} ${result.seconds.toFixed(1)} s`);
      return result;
    };
    const [theirs, ours] = [new Kubeadm(rig), new Bootkeel(rig)];
    // Bootkeel goes first, so that a fault in it shows before kubeadm's long upgrade.
    const pairs = await repeat(runs, async (run) => ({ ours: await turn(ours, run), theirs: await turn(theirs, run) }));
    const [kubeadm, bootkeel] = [sideOf(pairs.map((pair) => pair.theirs)), sideOf(pairs.map((pair) => pair.ours))];
    return { ratio: ratioOf(bootkeel.seconds, kubeadm.seconds), bootkeel, kubeadm };
  });
}

export function sideOf(trials: readonly Trial[]): Side {
  return {
    seconds: summarize(trials.map(({ seconds }) => seconds)),
    returned: summarize(trials.map(({ returned }) => returned)),
    cpuSeconds: summarize(trials.map(({ cpu }) => cpu.busy)),
    medianRun: medianRun(trials),
  };
}

/** A missed target comes with Bootkeel's critical path. */
export function contestLines(shape: Shape, { ratio, bootkeel, kubeadm }: Contest, target?: number): string[] {
  const times = ({ seconds, returned, cpuSeconds }: Side): string =>
    `works after ${shown(seconds, "s")}, returns after ${shown(returned, "s")}, CPU ${shown(cpuSeconds, "s")}`;
  const cpu = ({ medianRun: { cpu } }: Side): string =>
    [["idle", cpu.idle] as const, ...Object.entries(cpu.programs)]
      .map(([name, s]) => `${name} ${s.toFixed(1)}`)
      .join(", ");
  const path = target !== undefined && ratio > target ? bootkeel.medianRun.spans.filter((span) => span.critical) : [];
  return [
    `${shape.title}: ratio ${target === undefined ? ratio : verdict(ratio, target)}`,
    `  kubeadm   ${times(kubeadm)}`,
    `            CPU seconds of the median run: ${cpu(kubeadm)}`,
    `  Bootkeel  ${times(bootkeel)}`,
    `            CPU seconds of the median run: ${cpu(bootkeel)}`,
    ...path.map(
      ({ label, start, end }) => `    ${start.toFixed(2).padStart(6)} +${(end - start).toFixed(2)}  ${label}`,
    ),
  ];
}
