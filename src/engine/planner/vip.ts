import { notAmong } from "../../base/named.ts";
import { factsOf } from "../observed.ts";
import type { After } from "./graph.ts";
import { changesOf } from "./machine-diff.ts";
import { type MachineSteps, stepsFor } from "./machine-steps.ts";
import type { Planning } from "./planning.ts";

// VRRP is unicast, so a running keepalived that the others do not list hears no adverts, and takes the VIP as well.

const starts = ({ diff }: MachineSteps): boolean => changesOf(diff, ["keepalived"], "start").length > 0;
const hasNewPeers = ({ diff }: MachineSteps): boolean => changesOf(diff, ["keepalived"], "update").length > 0;

/** Before a keepalived starts, gives the controllers outside the run's scope their peers. That restarts nothing. */
export function tellVipPeers({ graph, desired, observed, machines }: Planning): After {
  if (!machines.some(starts)) return [];
  return stepsFor(graph, desired, observed, notAmong(desired.machines, machines))
    .filter(hasNewPeers)
    .flatMap((peer) => peer.closeHooks(peer.start("vip-peers", ["keepalived"], [])));
}

/** The controllers whose peers change only once those that leave have gone. A newcomer cannot wait for that. */
export function keepingVipPeers({ desired, observed, machines }: Planning): MachineSteps[] {
  const leaverRuns = desired.leaving.some(({ name }) => factsOf(observed, name)?.running.keepalived !== undefined);
  return leaverRuns && !machines.some(starts) ? machines.filter(hasNewPeers) : [];
}
