import {
  CHECKPOINT_REVISION,
  checkpointPaths,
  controlPlaneKey,
  HOSTABLE,
  HOSTED_REVISION,
  type Hostable,
  staticPaths,
} from "../render/hosting.ts";
import { UNITS } from "../render/paths.ts";
import { restartUnit, startStamp } from "./actions/components.ts";
import { awaitExitScript } from "./actions/hand-over.ts";
import { MARKED_FUNCTION, TAKE_TURN } from "./scripts.ts";

export const PRELUDE = `set -eu; ${TAKE_TURN}\n${MARKED_FUNCTION}`;

export function forEachHostable(line: (name: Hostable) => string): string {
  return HOSTABLE.map(line).join("\n");
}

export function checkpointOf(name: Hostable): ReturnType<typeof checkpointPaths> {
  return checkpointPaths(controlPlaneKey(name));
}

/** The pattern for `marked` that finds the processes of the DaemonSets' pods and of their checkpoints. */
export const STAND_INS = `(${HOSTABLE.join("|")}):(${HOSTED_REVISION}|${CHECKPOINT_REVISION})`;

export function unpark(name: Hostable): string {
  const { manifest, parked } = staticPaths(name);
  return `if [ -e ${manifest} ]; then rm -f ${parked}; elif [ -e ${parked} ]; then : > ${startStamp({ name })}; mv ${parked} ${manifest}; fi`;
}

/** A checkpoint that outlived a spell on static pods could be of an older version than the files that it mounts. */
export const FORGET_CHECKPOINTS = forEachHostable(
  (name) => `rm -rf ${checkpointOf(name).running} ${checkpointOf(name).folder}`,
);

/** A kubelet that starts with no API knows only its static pods, and so brings none of these back. */
export const KILL_STAND_INS = `systemctl stop ${UNITS.kubelet}
pids=$(marked '${STAND_INS}' | cut -d ' ' -f 1); kill -KILL $pids 2> /dev/null || :
${awaitExitScript(["$pids"])}`;

/** A kubelet that will not start is left to the checks that follow, or to the steps that mend it. */
export const START_KUBELET = `(${restartUnit(UNITS.kubelet)}) || :`;

/** Needs no API, and keeps up no service. */
export const FORCE_STATIC = [
  PRELUDE,
  forEachHostable(unpark),
  `if [ -n "$(marked '${STAND_INS}')" ]; then\n${KILL_STAND_INS}\nfi`,
  FORGET_CHECKPOINTS,
  START_KUBELET,
].join("\n");
