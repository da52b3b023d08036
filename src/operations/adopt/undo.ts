import { BootkeelError } from "../../base/errors.ts";
import type { LoadedCluster } from "../../config/loaded.ts";
import { converge } from "../session/converge.ts";
import { confirmed } from "../session/guards.ts";
import { withSession } from "../session/open.ts";
import type { ConfirmOptions, Session } from "../session/types.ts";

export type UndoAdoptionOptions = ConfirmOptions;

/**
 * Gives an adopted cluster back to kubeadm, with all that has been written to it since. The cluster file and the state
 * folder stay, so `apply` would take the cluster over again.
 */
export function undoAdoption(loaded: LoadedCluster, options: UndoAdoptionOptions = {}): Promise<{ changed: boolean }> {
  return withSession(loaded, options, { installed: true, release: true }, async (session) => {
    refuseWithNoWayBack(session);
    const { changed } = await converge(session, {
      command: "adopt --undo",
      intent: { kind: "undo-adoption" },
      review: (plan) => confirmed(options.confirm, plan),
    });
    return { changed };
  });
}

function refuseWithNoWayBack({ state }: Session): void {
  const { adoption, installed } = state.record;
  const refusal = (message: string): BootkeelError =>
    new BootkeelError("adopt.no-way-back", message, { fix: "Nothing was changed. The cluster stays Bootkeel's." });
  if (
    !adoption?.undoableUntil ||
    !state.pki?.former ||
    state.pki.rotation ||
    installed?.kubernetes !== adoption.kubernetes
  ) {
    throw refusal("this cluster was not adopted, or has been upgraded or had its keys rotated since");
  }
  if (Date.parse(adoption.undoableUntil) < Date.now()) {
    throw refusal(`kubeadm's certificates ended on ${adoption.undoableUntil.slice(0, 10)}`);
  }
}
