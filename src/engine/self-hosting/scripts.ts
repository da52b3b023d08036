import { UNITS } from "../../render/paths.ts";
import {
  CHECKPOINT_REVISION,
  checkpointPaths,
  controlPlaneKey,
  HOSTABLE,
  HOSTED_REVISION,
  type Hostable,
  staticPaths,
} from "../../render/self-hosting/names.ts";
import { restartUnit, startStamp } from "../actions/components.ts";
import { awaitExitScript } from "../actions/stop.ts";
import { MARKED_FUNCTION, TAKE_TURN } from "../machine/scripts.ts";

export const PRELUDE = `set -eu; ${TAKE_TURN}\n${MARKED_FUNCTION}`;

export function forEachHostable(line: (name: Hostable) => string): string {
  return HOSTABLE.map(line).join("\n");
}

export function checkpointOf(name: Hostable): ReturnType<typeof checkpointPaths> {
  return checkpointPaths(controlPlaneKey(name));
}

/** The pattern for `marked` that finds the processes of the DaemonSets' pods and of their checkpoints. */
export const TAKEOVER_PODS = `(${HOSTABLE.join("|")}):(${HOSTED_REVISION}|${CHECKPOINT_REVISION})`;

export function unpark(name: Hostable): string {
  const { manifest, parked } = staticPaths(name);
  return `if [ -e ${manifest} ]; then rm -f ${parked}; elif [ -e ${parked} ]; then : > ${startStamp({ name })}; mv ${parked} ${manifest}; fi`;
}

/** A checkpoint that outlived a spell on static pods could be of an older version than the files that it mounts. */
export const FORGET_CHECKPOINTS = forEachHostable(
  (name) => `rm -rf ${checkpointOf(name).running} ${checkpointOf(name).folder}`,
);

/** A kubelet that starts with no API knows only its static pods, and so brings none of these back. */
export const KILL_TAKEOVER_PODS = `systemctl stop ${UNITS.kubelet}
pids=$(marked '${TAKEOVER_PODS}' | cut -d ' ' -f 1); kill -KILL $pids 2> /dev/null || :
${awaitExitScript(["$pids"])}`;

/** A kubelet that will not start is left to the checks that follow, or to the steps that mend it. */
export const START_KUBELET = `(${restartUnit(UNITS.kubelet)}) || :`;

/** Needs no API, and keeps up no service. */
export const FORCE_STATIC = [
  PRELUDE,
  forEachHostable(unpark),
  `if [ -n "$(marked '${TAKEOVER_PODS}')" ]; then\n${KILL_TAKEOVER_PODS}\nfi`,
  FORGET_CHECKPOINTS,
  START_KUBELET,
].join("\n");
