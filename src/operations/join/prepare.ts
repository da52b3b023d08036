import { isDeepStrictEqual } from "node:util";
import { BadInput, BootkeelError } from "../../base/errors.ts";
import { notAmong } from "../../base/named.ts";
import { bootOf, usesTokens } from "../../config/boot.ts";
import type { Machine } from "../../config/machine.ts";
import { fixedSettings, refuseFixedChanges } from "../session/guards.ts";
import { pkiFor, podRangesFor } from "../session/render-input.ts";
import type { Session } from "../session/types.ts";
import { openProgress } from "./progress.ts";

/** Makes sure that the state has the keys that tokens and configs are made with. An installed cluster is left to `apply`. */
export async function prepareState(session: Session): Promise<void> {
  const { loaded, state, machines, task } = session;
  state.requireUnlocked();
  if (!usesTokens(loaded.cluster)) {
    throw new BadInput("boot.no-tokens", "no machine of this cluster joins with a token", {
      where: loaded.locate(["boot"]),
      fix: "Set boot.secrets to server, or give a pool `join`.",
    });
  }
  if (state.record.installed) {
    if (state.pki?.tokens) return;
    throw new BootkeelError("boot.not-applied", "the control-plane nodes do not take tokens yet", {
      fix: "Run `bootkeel apply`.",
    });
  }
  const started = (await openProgress(state)).machines;
  if (started.size > 0) refuseNewFounders(session);
  const { pki } = await pkiFor(session, machines, false);
  if (bootOf(loaded.cluster).secrets === "ssh") return state.save({ pki }, task);
  // One that has left the file is remembered only if it may hold the cluster.
  const touched = (name: string): boolean => started.has(name) || state.record.linkMtu !== undefined;
  const departed = notAmong(state.record.machines, machines).filter(({ name }) => touched(name));
  const [podRanges, fixed] = [podRangesFor(session, machines), fixedSettings(loaded.cluster, machines)];
  await state.save({ pki, record: { ...state.record, machines: [...machines, ...departed], podRanges, fixed } }, task);
}

/** Machines that have started were told who etcd's members and the controllers are. */
function refuseNewFounders(session: Session): void {
  const { machines, state, loaded } = session;
  refuseFixedChanges(session, machines);
  const founders = (some: readonly Machine[]): string[] =>
    some.flatMap(({ name, role }) => (role === "worker" ? [] : name)).sort();
  if (isDeepStrictEqual(founders(machines), founders(state.record.machines))) return;
  throw new BadInput(
    "boot.founders-changed",
    "control-plane nodes and etcd machines cannot change during the install",
    {
      where: loaded.locate(["machines"]),
      evidence: [`it began with ${founders(state.record.machines).join(", ")}`],
      fix: "Put them back and change them afterwards with `bootkeel apply`, or start again with `bootkeel destroy`.",
    },
  );
}
