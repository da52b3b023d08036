import { existsSync } from "node:fs";
import { isCaName } from "../../config/cluster.ts";
import type { KeyName } from "../../pki/pki.ts";
import { stillKnown } from "../../state/exposure.ts";
import type { Session } from "../session/types.ts";
import { isDisposable, PUT_AWAY, recoveryPath } from "./recovery.ts";

/** What stands open about the cluster's keys and who holds them. It needs no key and no machine. */
export function keyConcerns(session: Pick<Session, "loaded" | "state">): { problems: string[]; warnings: string[] } {
  const { record, recipients, pki } = session.state;
  if (!pki) return { problems: [], warnings: [] };
  const exposures = (record.formerRecipients ?? [])
    .filter(({ recipient }) => !recipients.includes(recipient))
    .flatMap((former) => {
      const known = stillKnown(former, pki);
      const who = record.recipientNames?.[former.recipient] ?? former.recipient;
      const problem = `The removed recipient ${who} can read keys that are still valid. ${remedyFor(known)}`;
      return known.length > 0 ? [problem] : [];
    });
  const restored = "A restore is unfinished: Secrets still need the backup's key. `bootkeel rotate resume` ends that.";
  return {
    problems: [...exposures, ...(pki.restoredKeys ? [restored] : [])],
    warnings: isDisposable(session) ? [] : recoveryWarnings(session),
  };
}

function remedyFor(known: readonly KeyName[]): string {
  if (!known.every(isCaName)) return "`bootkeel rotate all` replaces them.";
  return `\`bootkeel rotate ca ${known.join(" ")}\` replaces them; a CA of your own needs its successor in the file.`;
}

function recoveryWarnings({ state }: Pick<Session, "state">): string[] {
  const { recovery } = state.record;
  const path = recoveryPath(state);
  if (state.recipients.length < 2) return [`One key alone opens the state and every backup. Add one with ${PUT_AWAY}.`];
  if (!recovery || !state.recipients.includes(recovery.recipient)) return [];
  if (existsSync(path)) return [`The recovery key is still on this computer, in ${path}. Move it with ${PUT_AWAY}.`];
  const isAlone = recovery.onRunner && state.recipients.length === 2;
  return isAlone ? [`The recovery key was made on a CI runner, and may be gone. Make another with ${PUT_AWAY}.`] : [];
}
